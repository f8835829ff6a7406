#include "converter/calibrate/node_runner.h"

#include <algorithm>
#include <numeric>

#include "engine/fused/plan/memory_plan.h"
#include "engine/fused/plan/readers.h"
#include "engine/package/package.h"

namespace hearth {

Result<std::unique_ptr<NodeRunner>> NodeRunner::Create(std::shared_ptr<const Model> model,
                                                       int most_tokens, ThreadPool& threads) {
  std::unique_ptr<NodeRunner> runner(new NodeRunner);
  runner->model_ = std::move(model);
  const Package& package = runner->model_->package();
  const ModelInfo& info = runner->model_->info();
  const GraphInfo& graph = runner->graph();
  runner->setup_ = {&SupportedKernelSets().front(),
                    &threads,
                    info.kv_type,
                    most_tokens,
                    {most_tokens, most_tokens}};
  HEARTH_ASSIGN(runner->workspace_, Workspace::Allocate(*runner->model_->fused(), runner->setup_));
  HEARTH_ASSIGN(MemoryPlan plan, PlanMemory(graph));
  runner->rows_ = std::move(plan.rows);
  const int nodes = static_cast<int>(graph.nodes.size());
  runner->makers_.assign(graph.values.size(), nodes);
  runner->last_readers_.assign(graph.values.size(), 0);
  for (int index = 0; index < nodes; ++index) {
    const NodeInfo& node = graph.nodes[index];
    // In a context of its own, an attention stores its keys and values even if it shares them.
    GraphContext context{graph, package.description().tensors, &package, runner->rows_,
                         info.context_length};
    context.kv_layers[{node.Input(1), node.Input(2)}].slides = false;
    HEARTH_ASSIGN(const plan::Operation operation, ReadOperation(node, context));
    runner->stages_.push_back({LowerToCpu(operation),
                               {.page_bytes = context.pages.bytes[static_cast<int>(info.kv_type)],
                                .state_bytes = context.state_floats * sizeof(float)}});
    for (const int id : node.outputs) runner->makers_[id] = index;
    for (const int id : node.inputs) {
      if (id != kNone) runner->last_readers_[id] = index;
    }
  }
  runner->last_readers_[graph.outputs[0].value] = nodes;
  return runner;
}

const GraphInfo& NodeRunner::graph() const { return model_->package().description().graphs[0]; }

size_t NodeRunner::LiveFloats(int node) const {
  size_t floats = 0;
  for (int id = 0; id < std::ssize(rows_); ++id) {
    if (makers_[id] < node && last_readers_[id] >= node) floats += Stride(id);
  }
  return floats;
}

size_t NodeRunner::CarriedFloats() const {
  constexpr size_t kProducts = 4;
  std::vector<size_t> live;
  for (int node = 0; node < std::ssize(stages_); ++node) {
    if (graph().nodes[node].op == op::kLinear) live.push_back(LiveFloats(node));
  }
  size_t carried = 1;
  for (size_t first = 0; first + kProducts <= live.size(); ++first)
    carried = std::max(carried, std::ranges::min(std::span(live).subspan(first, kProducts)));
  return carried;
}

Status NodeRunner::RunNode(TextState& text, const ProductWatcher* watcher) {
  const NodeInfo& node = graph().nodes[text.node];
  const Stage& stage = stages_[text.node];
  const int count = static_cast<int>(text.tokens.size());
  KvSequence sequence(pages_, stage.layout);
  HEARTH_TRY(sequence.Reserve(count));
  std::vector<int> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  const SequenceRows rows{&sequence, nullptr, 0, count};
  Step step{setup_,     text.tokens,         positions,           positions,
            {&rows, 1}, workspace_.arenas(), workspace_.scratch()};
  step.watcher = watcher;
  for (const int id : node.inputs) {
    if (text.values.contains(id)) std::ranges::copy(text.values[id], step.Row(*rows_[id], 0));
  }
  stage.op->Run(step);
  for (const int id : node.outputs)
    text.values[id].assign(step.Row(*rows_[id], 0), step.Row(*rows_[id], count));
  ++text.node;
  std::erase_if(text.values,
                [&](const auto& value) { return last_readers_[value.first] < text.node; });
  return {};
}

Status NodeRunner::Advance(TextState& text, int end, const ProductWatcher* watcher) {
  while (text.node < end) HEARTH_TRY(RunNode(text, watcher));
  return {};
}

Result<std::vector<float>> NodeRunner::Logits(TextState text) {
  HEARTH_TRY(Advance(text, static_cast<int>(stages_.size())));
  const int id = graph().outputs[0].value;
  std::vector<float> logits = std::move(text.values[id]);
  const size_t width = rows_[id]->width;
  for (size_t row = 1; row < text.tokens.size() && width != Stride(id); ++row)
    std::copy_n(&logits[row * Stride(id)], width, &logits[row * width]);
  logits.resize(text.tokens.size() * width);
  return logits;
}

}  // namespace hearth
