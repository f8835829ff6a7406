#include "converter/lift/lift.h"

#include <algorithm>

#include "converter/graph/kv_state.h"
#include "converter/lift/encoder_output.h"
#include "converter/lift/positions.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

using Obstacles = tl::unexpected<std::vector<Problem>>;

using StepPair = std::array<ProbeStep, 2>;

// Small, and with no two of their lengths equal.
constexpr StepPair kStepsAfterPast = {{{4, 3}, {6, 2}}};
constexpr StepPair kStepsWithoutPast = {{{0, 3}, {0, 2}}};
constexpr StepPair kPromptAndToken = {{{0, 3}, {6, 1}}};

Obstacles Because(Problem problem) { return Obstacles({std::move(problem)}); }
Obstacles Because(const Error& error) {
  return Because(Problem{.stage = stage::kLift, .reason = error.message});
}

// Probes the shape of every value that depends on the text, and the elements of the other values
// that those are computed from.
Lifted<Probe> ProbeAll(Prober& prober, ProbeStep step) {
  const Graph& graph = prober.graph();
  std::vector<ValueId> operands;
  for (const Node& node : graph.nodes) {
    if (!prober.IsData(node.Output(0))) continue;
    for (const ValueId id : node.inputs) {
      if (id != kNone && !graph.values[id].matrix) operands.push_back(id);
    }
  }
  return prober.Run(step, operands, graph.outputs);
}

Lifted<std::array<Probe, 2>> ProbeBoth(Prober& prober, const StepPair& steps) {
  return ProbeAll(prober, steps[0]).and_then([&](const Probe& first) {
    return ProbeAll(prober, steps[1]).map([&](const Probe& second) {
      return std::array{first, second};
    });
  });
}

// A step's size may show in what a graph does with a token, and not only in its shapes.
const Node* FirstDifference(const Graph& a, const Graph& b) {
  const auto same = [](const Node& x, const Node& y) {
    return x.op == y.op && x.inputs == y.inputs && x.attributes == y.attributes;
  };
  const auto [mine, theirs] =
      std::mismatch(a.nodes.begin(), a.nodes.end(), b.nodes.begin(), b.nodes.end(), same);
  return mine != a.nodes.end() ? &*mine : theirs != b.nodes.end() ? &*theirs : nullptr;
}

Status CheckGenerates(const Graph& graph) {
  const int width = graph.values[graph.outputs[0]].rows->width;
  bool attends = false, embeds_output = false;
  for (const Node& node : graph.nodes) {
    attends |= op::MixesTokens(node.op);
    if (node.op != op::kEmbed) continue;
    embeds_output |= FitsVocabulary(width, graph.values[node.inputs[1]].matrix->rows());
  }
  HEARTH_REQUIRE(attends, "the graph has no attention, convolution or recurrence over its tokens");
  HEARTH_REQUIRE(embeds_output, "its output has {} values for a token, which is not its vocabulary",
                 width);
  return {};
}

int WantedContext(const Graph& graph, std::optional<int> length) {
  for (const Node& node : graph.nodes) {
    if (node.op != op::kRotary || !graph.values[node.inputs[1]].constant) continue;
    length = static_cast<int>(std::min<int64_t>(length.value_or(kMaxContextLength),
                                                graph.values[node.inputs[1]].constant->shape[0]));
  }
  return length.value_or(kDefaultContextLength);
}

}  // namespace

Status KeepOnlyLogits(Graph& graph) {
  HEARTH_ASSIGN(const size_t index, FindLogits(graph));
  graph.output_names = {std::string(graph.output_names[index])};
  graph.outputs = {ValueId{graph.outputs[index]}};
  RemoveDeadNodes(graph);
  return {};
}

tl::expected<LiftedDecoder, std::vector<Problem>> LiftDecoder(Graph graph, DecoderInputs inputs,
                                                              std::optional<int> stated_context,
                                                              const OperatorSet& operators,
                                                              const OpContext& context,
                                                              ValueId encoder_output) {
  RemoveDeadNodes(graph);
  if (encoder_output != kNone) {
    Value& encoded = graph.values[encoder_output];
    encoded.rows = RowShape{static_cast<int>(encoded.shape->back())};
  }
  Lifted<Prober> prober = Prober::Create(graph, inputs, operators, context);
  if (!prober) return Because(prober.error());

  StepPair steps = inputs.has_past() ? kStepsAfterPast : kStepsWithoutPast;
  Lifted<std::array<Probe, 2>> probed = ProbeBoth(*prober, steps);
  if (!probed && inputs.has_past()) {
    if (auto again = ProbeBoth(*prober, kPromptAndToken)) {
      inputs.set_masks_one_token();
      steps = kPromptAndToken;
      probed = std::move(again);
    }
  }
  if (!probed) return Because(probed.error());
  const std::array<Probe, 2>& probes = *probed;

  Tracer tracer(*prober, steps[0], probes[0], probes[1]),
      second(*prober, steps[1], probes[1], probes[0]);
  for (Tracer* each : {&tracer, &second}) {
    if (std::vector<Problem> obstacles = each->Run(); !obstacles.empty())
      return Obstacles(std::move(obstacles));
  }
  Graph& lifted = tracer.graph();
  if (const Node* node = FirstDifference(lifted, second.graph())) {
    return Because(
        Obstacle(*node, "what it does with a token depends on the length of the step").value());
  }
  DeferredChecks checks = tracer.checks();
  if (encoder_output != kNone) {
    if (const auto marked = MarkCrossAttention(lifted, encoder_output, probes[0], checks); !marked)
      return Because(marked.error());
  }
  if (const Status generates = CheckGenerates(lifted); !generates)
    return Because(generates.error());
  const Lifted<int> length =
      RunDeferredChecks(*prober, checks, WantedContext(lifted, stated_context), lifted);
  if (!length) return Because(length.error());
  RemoveDeadNodes(lifted);
  return LiftedDecoder{std::move(lifted), *length};
}

}  // namespace hearth
