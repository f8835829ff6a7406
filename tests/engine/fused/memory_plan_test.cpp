#include "engine/fused/plan/memory_plan.h"

#include <gtest/gtest.h>

#include <random>

#include "tests/support/results.h"

namespace hearth {
namespace {

// Node i makes value i.
GraphInfo RandomGraph(std::mt19937& random, int size) {
  GraphInfo graph;
  for (int i = 0; i < size; ++i) {
    const int64_t width = 1 + static_cast<int64_t>(random() % 100);
    graph.values.push_back(
        {ElementType::kFloat32, Shape{random() % 4 ? kAllRows : kSampledRows, width}});
    NodeInfo& node = graph.nodes.emplace_back(NodeInfo{.outputs = {i}});
    for (int input = 0; i > 0 && input < 2; ++input) {
      node.inputs.push_back(i - 1 - static_cast<int>(random() % std::min(i, 6)));
    }
  }
  graph.outputs = {{Role::kLogits, static_cast<int>(random() % size)}};
  return graph;
}

// Plays the graph on arenas in which each float remembers who wrote it last.
TEST(MemoryPlan, NoValueIsOverwrittenWhileItIsNeeded) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const GraphInfo graph = RandomGraph(random, 40);
    const MemoryPlan plan = Must(PlanMemory(graph));
    std::vector<int> arenas[] = {std::vector<int>(plan.floats_per_row[0]),
                                 std::vector<int>(plan.floats_per_row[1])};
    const auto cell = [&](int id, size_t at) -> int& {
      return arenas[static_cast<int>(plan.rows[id]->set)].at(plan.rows[id]->offset + at);
    };
    const auto expect_intact = [&](int id) {
      for (size_t at = 0; at < plan.rows[id]->stride(); ++at) ASSERT_EQ(cell(id, at), id);
    };
    for (const NodeInfo& node : graph.nodes) {
      const int out = node.outputs[0];
      for (size_t at = 0; at < plan.rows[out]->stride(); ++at) cell(out, at) = out;
      for (const int id : node.inputs) expect_intact(id);
    }
    expect_intact(graph.outputs[0].value);
  }
}

TEST(MemoryPlan, ALongChainNeedsTwoPlaces) {
  GraphInfo graph;
  for (int i = 0; i < 100; ++i) {
    graph.values.push_back({ElementType::kFloat32, Shape{kAllRows, 64}});
    graph.nodes.push_back({.inputs = {i - 1}, .outputs = {i}});
  }
  EXPECT_EQ(Must(PlanMemory(graph)).floats_per_row[0], 128);
  std::swap(graph.nodes[3], graph.nodes[4]);
  EXPECT_EQ(PlanMemory(graph).error().code, ErrorCode::kBadFile);
}

}  // namespace
}  // namespace hearth
