#include "engine/generic/arena.h"

#include <gtest/gtest.h>

#include "engine/base/thread_pool.h"
#include "engine/generic/generic_run.h"
#include "engine/kernels/kernel_set.h"

namespace hearth {
namespace {

constexpr int64_t kFloats = 4096;
constexpr size_t kBytes = kFloats * sizeof(float);

class ArenaTest : public testing::Test {
 protected:
  // Value 0 is the input, node n makes value n + 1, and the last value is the output.
  GenericProgram Program(const std::vector<std::pair<std::string, std::vector<int>>>& nodes,
                         int64_t size = kFloats) const {
    GraphInfo graph{.kind = GraphKind::kGeneric};
    graph.values.resize(nodes.size() + 1);
    graph.values[0] = {ElementType::kFloat32, Shape{size}};
    for (const auto& [op, inputs] : nodes) {
      const int output = static_cast<int>(graph.nodes.size()) + 1;
      graph.nodes.push_back({op, op, inputs, {output}, {}, kNewestOpset});
      if (op == "Concat") graph.nodes.back().attributes["axis"] = IntAttribute(0);
    }
    graph.inputs = {{Role::kNamed, 0, "x"}};
    graph.outputs = {{Role::kNamed, static_cast<int>(nodes.size()), "y"}};
    return *GenericProgram::Build(graph, operators_, nullptr);
  }

  OperatorSet operators_;
  ThreadPool threads_{1};
  OpContext context_{&SupportedKernelSets().front(), &threads_, TensorMemory()};
};

TEST_F(ArenaTest, AChainNeedsItsTwoLargestNeighbours) {
  const GenericProgram program = Program(
      {{"Neg", {0}}, {"Concat", {1, 1}}, {"Concat", {2, 2}}, {"Neg", {3}}, {"ReduceMax", {4}}});
  EXPECT_EQ(PlanArena(program, context_).bytes, 8 * kBytes);
}

TEST_F(ArenaTest, AViewKeepsItsTensorsPlace) {
  const GenericProgram program =
      Program({{"Neg", {0}}, {"Identity", {1}}, {"Abs", {0}}, {"Abs", {3}}, {"Concat", {2, 4}}});
  EXPECT_EQ(PlanArena(program, context_).bytes, 3 * kBytes);
}

TEST_F(ArenaTest, ElementwiseNodesOverwriteWhatNothingElseReads) {
  const GenericProgram program =
      Program({{"Neg", {0}}, {"Tanh", {1}}, {"Add", {0, 2}}, {"Mul", {3, 0}}, {"Neg", {4}}});
  EXPECT_EQ(PlanArena(program, context_).bytes, kBytes);
}

TEST_F(ArenaTest, AnInputAndAValueWithALaterReaderAreNotOverwritten) {
  const GenericProgram program = Program(
      {{"Add", {0, 0}}, {"Identity", {1}}, {"Mul", {1, 0}}, {"Sub", {3, 2}}, {"Add", {4, 0}}});
  const Tensor x = *context_.memory.Allocate(ElementType::kFloat32, {kFloats});
  std::fill_n(x.data<float>(), kFloats, 3);
  const auto outputs = RunGenericProgram(program, context_, std::vector<NamedTensor>{{"x", x}});
  EXPECT_EQ(outputs->front().tensor.Number(kFloats - 1), 6 * 3 - 6 + 3);
  EXPECT_EQ(x.Number(), 3);
}

TEST_F(ArenaTest, OpenShapesHaveNoPlan) {
  EXPECT_EQ(PlanArena(Program({{"Neg", {0}}, {"Neg", {1}}}, kOpenDimension), context_).bytes, 0);
}

TEST_F(ArenaTest, ASlotIsWithheldWhileALiveTensorOverlapsIt) {
  const ArenaPlan plan{{{0, 0, kBytes, 0}, {1, 1, kBytes, 0}}, kBytes};
  TensorArena arena(plan, *context_.memory.Allocate(ElementType::kFloat32, {kFloats}));
  std::optional<Tensor> first = arena.Take(ElementType::kFloat32, {kFloats});
  ASSERT_TRUE(first);
  arena.Enter(1);
  EXPECT_FALSE(arena.Take(ElementType::kFloat32, {kFloats}));
  first.reset();
  EXPECT_TRUE(arena.Take(ElementType::kFloat32, {kFloats}));
}

}  // namespace
}  // namespace hearth
