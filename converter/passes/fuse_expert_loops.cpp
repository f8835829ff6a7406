// An exported mixture picks or sorts each expert's tokens, runs its network on them, and scatters
// the results back. Or it runs every expert on every token, and weighs most by zero. The networks
// are found by pattern. What is around them, which each exporter spells in its own way, is run with
// stand-ins for them, and must give the weighted sum.
#include <algorithm>
#include <map>
#include <set>

#include "converter/passes/experts.h"
#include "converter/passes/passes.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"
#include "engine/package/fused_op_names.h"
#include "engine/tensor/difference.h"

namespace hearth {
namespace {

// How many nodes after the last expert's network the sum may be complete.
constexpr int kMostStepsToSum = 16;

struct Expert {
  ValueId picked;  // The rows that it is given.
  ValueId out;
  std::array<Matrix, 3> matrices;
  std::string function;
  // If the exporter joins all experts' rows for the activation: this expert's product with its gate
  // and up, all those products joined, the activation's result, and this expert's rows of that.
  ValueId widened = kNone, joined = kNone, activated = kNone, own_activated = kNone;
};

// A node's output is replaced by `factor` times the value `from`.
struct StandIn {
  ValueId from;
  float factor;
};

struct Loop {
  std::vector<Expert> experts;
  ValueId x = kNone;
  ValueId shares = kNone;
  const Node* top_k = nullptr;
  ValueId sum = kNone;
  bool is_dense = false;  // Every expert takes all of x.
};

bool IsGather(const Node& node) { return node.op.starts_with("Gather"); }

bool OnlyMoves(const Node& node) {
  return IsGather(node) || node.op == "Flatten" || node.op == "Identity" || node.op == "Reshape" ||
         node.op == "Squeeze" || node.op == "Transpose" || node.op == "Unsqueeze";
}

std::optional<std::string> FunctionOf(const Node& node) {
  if (node.op == "Swish" && node.Float("alpha", 1) == 1) return "silu";
  if (node.op == "Gelu") return node.Text("approximate", "none") == "tanh" ? "gelu_tanh" : "gelu";
  return node.op == "Relu" ? std::optional("relu") : std::nullopt;
}

float StandInFactor(size_t expert) { return static_cast<float>(expert + 2); }

std::map<ValueId, StandIn> StandInsOf(const Loop& loop) {
  std::map<ValueId, StandIn> stand_ins;
  for (size_t number = 0; number < loop.experts.size(); ++number) {
    const Expert& expert = loop.experts[number];
    const bool is_joined = expert.joined != kNone;
    stand_ins[is_joined ? expert.widened : expert.out] = {expert.picked, StandInFactor(number)};
    if (!is_joined) continue;
    stand_ins[expert.activated] = {expert.joined, 1};
    stand_ins[expert.out] = {expert.own_activated, 1};
  }
  return stand_ins;
}

// It sorts the choices by expert, and is not the router.
bool Sorts(const Node& node) { return node.op == "TopK" && node.Int("largest", 1) == 0; }

class LoopFinder {
 public:
  LoopFinder(const Graph& graph, const OperatorSet& operators, const OpContext& context)
      : graph_(graph),
        operators_(operators),
        context_(context),
        producers_(Producers(graph)),
        readers_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      for (const ValueId id : node.inputs) {
        if (id != kNone && node.op != "Shape") readers_[id] = &node;
      }
    }
  }

  std::vector<Loop> Run() const {
    std::map<ValueId, Loop> by_input;
    for (const Node& node : graph_.nodes) {
      std::optional<Expert> expert = ExpertEndingAt(node);
      if (!expert) expert = JoinedExpertEndingAt(node);
      if (!expert) continue;
      const bool is_dense = DenseSharesOf(*expert) != kNone;
      const ValueId x = is_dense ? expert->picked : PickedFrom(expert->picked);
      if (x == kNone) continue;
      by_input[x].experts.push_back(*expert);
      by_input[x].is_dense = is_dense;
    }
    std::vector<Loop> loops;
    for (auto& [x, loop] : by_input) {
      loop.x = x;
      if (Complete(loop)) loops.push_back(std::move(loop));
    }
    return loops;
  }

 private:
  const Node* Made(ValueId id, std::string_view op) const {
    const Node* node = id != kNone ? producers_[id] : nullptr;
    return node != nullptr && node->op == op ? node : nullptr;
  }

  const Node* Product(ValueId id) const {
    const Node* node = Made(id, op::kDense);
    return node != nullptr && node->Input(2) == kNone ? node : nullptr;
  }

  const Matrix& MatrixOf(const Node& product) const {
    return *graph_.values[product.inputs[1]].matrix;
  }

  struct Gating {
    ValueId gate, up;
    std::string function;
  };

  // activation(gate) * up. The square of a ReLU is that too, with its gate as its up.
  std::optional<Gating> GatingOf(ValueId id) const {
    const Node* gated = Made(id, "Mul");
    for (size_t side = 0; gated != nullptr && gated->inputs.size() == 2 && side < 2; ++side) {
      const Node* activation =
          gated->inputs[side] != kNone ? producers_[gated->inputs[side]] : nullptr;
      const auto function = activation != nullptr ? FunctionOf(*activation) : std::nullopt;
      if (!function) continue;
      const bool squares = *function == "relu" && gated->inputs[0] == gated->inputs[1];
      return Gating{activation->Input(0), squares ? activation->Input(0) : gated->inputs[1 - side],
                    *function};
    }
    return std::nullopt;
  }

  // The value whose two halves are the gate and the up, or kNone.
  ValueId HalvedFrom(const std::optional<Gating>& gating) const {
    const Node* halves = gating ? Made(gating->gate, "Split") : nullptr;
    if (halves == nullptr || halves->outputs != std::vector{gating->gate, gating->up}) return kNone;
    // With any other axis or sizes, the down matrix would not fit.
    return halves->Input(0);
  }

  // The gate, up and down matrices, if the product `both` has the first two.
  std::optional<std::array<Matrix, 3>> MatricesOf(const Node* both, const Node& down) const {
    const int inner = MatrixOf(down).columns();
    if (both == nullptr || MatrixOf(*both).rows() != 2 * inner) return std::nullopt;
    return std::array{MatrixOf(*both).SomeRows(0, inner), MatrixOf(*both).SomeRows(inner, inner),
                      MatrixOf(down)};
  }

  // down(activation(gate(x)) * up(x))
  std::optional<Expert> ExpertEndingAt(const Node& down) const {
    const auto gating =
        Product(down.Output(0)) != nullptr ? GatingOf(down.inputs[0]) : std::nullopt;
    if (!gating) return std::nullopt;
    const Node* both = Product(HalvedFrom(gating));
    if (const auto matrices = MatricesOf(both, down))
      return Expert{both->inputs[0], down.outputs[0], *matrices, gating->function};
    const Node* gate = Product(gating->gate);
    const Node* up = Product(gating->up);
    if (gate == nullptr || up == nullptr || gate->inputs[0] != up->inputs[0]) return std::nullopt;
    return Expert{up->inputs[0],
                  down.outputs[0],
                  {MatrixOf(*gate), MatrixOf(*up), MatrixOf(down)},
                  gating->function};
  }

  // The same where the rows are sorted by expert, and one matrix has an expert's gate and its up.
  // The two products of an expert are those that gather the same rows.
  std::optional<Expert> JoinedExpertEndingAt(const Node& down) const {
    const Node* own = Product(down.Output(0)) != nullptr ? Made(down.inputs[0], "Gather") : nullptr;
    const auto gating = own != nullptr ? GatingOf(own->Input(0)) : std::nullopt;
    const Node* joined = Made(HalvedFrom(gating), "Concat");
    for (const ValueId id : joined != nullptr ? joined->inputs : std::vector<ValueId>()) {
      const Node* both = Product(id);
      const auto matrices = MatricesOf(both, down);
      const Node* picked = matrices ? Made(both->inputs[0], "Gather") : nullptr;
      if (picked == nullptr || picked->Input(1) != own->Input(1)) continue;
      return Expert{both->inputs[0],    down.outputs[0], *matrices,     gating->function, id,
                    joined->outputs[0], own->inputs[0],  down.inputs[0]};
    }
    return std::nullopt;
  }

  // The shares in `out * ReduceSum(shares * Cast(choices == expert))`, or kNone.
  ValueId DenseSharesOf(const Expert& expert) const {
    const Node* weighted = readers_[expert.out];
    if (weighted == nullptr || weighted->op != "Mul") return kNone;
    const ValueId factor = weighted->Input(weighted->inputs[0] == expert.out ? 1 : 0);
    const Node* unsqueezed = Made(factor, "Unsqueeze");
    const Node* share = Made(unsqueezed != nullptr ? unsqueezed->Input(0) : factor, "ReduceSum");
    const Node* masked = share != nullptr ? Made(share->Input(0), "Mul") : nullptr;
    if (masked == nullptr) return kNone;
    return masked->Input(Made(masked->Input(0), "Cast") != nullptr ? 1 : 0);
  }

  // The value that `id` holds gathered elements of, or kNone. With `gathers`, they need only
  // be moved.
  ValueId PickedFrom(ValueId id, bool gathers = false) const {
    for (; id != kNone && producers_[id] != nullptr && OnlyMoves(*producers_[id]);
         id = producers_[id]->Input(0)) {
      // A router may gather its weights too.
      if (gathers && producers_[id]->op == "GatherElements") break;
      gathers |= IsGather(*producers_[id]);
    }
    return gathers ? id : kNone;
  }

  bool Complete(Loop& loop) const {
    const Expert& last = loop.experts.back();
    if (std::ranges::count(loop.experts, last.function, &Expert::function) !=
        std::ssize(loop.experts))
      return false;
    // Rows that were sorted are put back in order before they are weighted.
    ValueId unweighted = last.out;
    const Node* next = readers_[unweighted];
    bool scattered = false;
    while (last.joined != kNone && next != nullptr && next->op != "Mul" &&
           next->Output(0) != kNone) {
      scattered |= next->op.starts_with("Scatter");
      unweighted = next->outputs[0];
      next = readers_[unweighted];
    }
    if (next == nullptr || next->op != "Mul" || next->inputs.size() != 2) return false;
    loop.shares = loop.is_dense
                      ? DenseSharesOf(last)
                      : PickedFrom(next->inputs[next->inputs[0] == unweighted ? 1 : 0], scattered);
    for (int step = 0; loop.shares != kNone && next != nullptr && step < kMostStepsToSum; ++step) {
      loop.sum = next->Output(0);
      if (loop.sum == kNone) break;
      scattered |= next->op.starts_with("Scatter");
      if ((scattered || loop.is_dense) && CheckSum(loop)) return true;
      next = readers_[loop.sum];
    }
    return false;
  }

  // The nodes between the loop's inputs and its sum, in order. Also finds its TopK.
  Result<std::set<const Node*>> NodesOf(Loop& loop) const {
    std::map<ValueId, StandIn> stand_ins = StandInsOf(loop);
    std::set<const Node*> nodes;
    for (std::vector<ValueId> open = {loop.sum}; !open.empty();) {
      const ValueId id = open.back();
      open.pop_back();
      if (id == kNone || id == loop.x || id == loop.shares || graph_.values[id].constant) continue;
      const Node* node = producers_[id];
      HEARTH_REQUIRE(node != nullptr, "it reads something else");
      if (node->op == "TopK" && !Sorts(*node)) {
        HEARTH_REQUIRE(id == node->Output(1) && (loop.top_k == nullptr || loop.top_k == node),
                       "it has two routers");
        loop.top_k = node;
      } else if (nodes.insert(node).second) {
        const std::span<const ValueId> inputs =
            stand_ins.contains(id) ? std::span<const ValueId>(&stand_ins[id].from, 1)
                                   : node->inputs;
        open.insert(open.end(), inputs.begin(), inputs.end());
      }
    }
    HEARTH_REQUIRE(loop.top_k != nullptr, "it has no router");
    return nodes;
  }

  Result<Tensor> RunWithStandIns(const Loop& loop, const std::set<const Node*>& nodes,
                                 std::map<ValueId, Tensor> values) const {
    const std::map<ValueId, StandIn> stand_ins = StandInsOf(loop);
    for (const Node* node : nodes) {
      if (const auto found = stand_ins.find(node->Output(0)); found != stand_ins.end()) {
        const auto [from, factor] = found->second;
        HEARTH_ASSIGN(values[found->first],
                      Scale(OpCall(*node, context_, {}, false), values[from], factor));
        continue;
      }
      std::vector<Tensor> operands;
      for (const ValueId id : node->inputs) {
        operands.push_back(values[id]);
        if (id == kNone || !graph_.values[id].constant) continue;
        HEARTH_ASSIGN(operands.back(), graph_.values[id].constant->ToTensor(context_.memory));
      }
      HEARTH_ASSIGN(const CheckedNode checked, operators_.Check(*node));
      HEARTH_ASSIGN(const std::vector<Tensor> outputs, checked.Call(context_, operands));
      for (size_t index = 0; index < outputs.size(); ++index) {
        if (node->outputs[index] != kNone) values[node->outputs[index]] = outputs[index];
      }
    }
    return values[loop.sum];
  }

  Status CheckSum(Loop& loop) const {
    HEARTH_ASSIGN(const std::set<const Node*> nodes, NodesOf(loop));
    const int64_t experts = std::ssize(loop.experts);
    const ValueId given_k = loop.top_k->Input(1);
    const auto count = given_k != kNone ? graph_.values[given_k].constant : nullptr;
    const int64_t k = count && count->size() == 1 ? count->Ints()[0] : loop.top_k->Int("k", 0);
    HEARTH_REQUIRE(k > 0 && k <= experts, "it does not choose among its experts");

    // Each expert is chosen, some by two tokens. The numbers are exact as half floats.
    const int64_t tokens = experts / k + 2;
    const int64_t width = loop.experts[0].matrices[0].columns();
    std::vector<int64_t> choices;
    std::vector<float> shares, x, expected;
    for (int64_t token = 0; token < tokens; ++token) {
      float factor = 0;
      for (int64_t at = token * k; at < (token + 1) * k; ++at) {
        choices.push_back(at % experts);
        shares.push_back(static_cast<float>(at % 7 + 1) / 8);
        factor += shares.back() * StandInFactor(at % experts);
      }
      for (int64_t column = 0; column < width; ++column) {
        x.push_back(static_cast<float>((token * 5 + column) % 16 - 7) / 8);
        expected.push_back(factor * x.back());
      }
    }
    constexpr Tolerance kHalfFloats{.relative = 4e-3};
    for (const Shape& shape : {Shape{1, tokens, width}, Shape{tokens, width}}) {
      // A dense loop keeps the axes of x throughout, and any other works on rows.
      const Shape routing =
          loop.is_dense && shape.size() == 3 ? Shape{1, tokens, k} : Shape{tokens, k};
      const Shape wanted = loop.is_dense ? shape : Shape{tokens, width};
      const Result<Tensor> sum =
          RunWithStandIns(loop, nodes,
                          {{loop.x, Tensor::Of(shape, x)},
                           {loop.shares, Tensor::Of(routing, shares)},
                           {loop.top_k->outputs[1], Tensor::Of(routing, choices)}});
      if (sum && !sum->shape_only() && sum->shape() == wanted &&
          Compare(*sum, Tensor::Of(wanted, expected), kHalfFloats).mismatches == 0) {
        return {};
      }
    }
    return Fail(ErrorCode::kUnsupported, "it is not a weighted sum of its experts");
  }

  const Graph& graph_;
  const OperatorSet& operators_;
  const OpContext& context_;
  const std::vector<const Node*> producers_;
  std::vector<const Node*> readers_;  // For each value, the last node that reads its elements.
};

// In place of `last`, which made the sum.
void EmitExperts(Graph& graph, const Loop& loop, const Node& last) {
  const auto emit = [&](std::string_view op, std::vector<ValueId> inputs, ValueId out,
                        Attributes attributes) {
    graph.nodes.push_back({{last.name,
                            std::string(op),
                            std::move(inputs),
                            {out},
                            std::move(attributes),
                            kNewestOpset},
                           last.source_op,
                           last.origin});
  };
  const Expert& first = loop.experts[0];
  const Constant rows =
      Constant::Of<int64_t>(ElementType::kInt64, {2}, {-1, first.matrices[0].columns()});
  const ValueId shape = graph.Add(
      {.type = rows.type, .shape = rows.shape, .constant = std::make_shared<const Constant>(rows)});
  std::vector<ValueId> inputs = {loop.is_dense ? loop.x : graph.Add({}),
                                 loop.shares,
                                 loop.top_k->outputs[1],
                                 kNone,
                                 kNone,
                                 kNone};
  if (!loop.is_dense) emit("Reshape", {loop.x, shape}, inputs[0], {});
  for (const Expert& expert : loop.experts) {
    for (const Matrix& matrix : expert.matrices)
      inputs.push_back(
          graph.Add({.name = matrix.name(), .matrix = std::make_shared<const Matrix>(matrix)}));
  }
  emit(op::kExperts, std::move(inputs), loop.sum,
       {{"function", first.function},
        {"gated", IntAttribute(1)},
        {"alpha", FloatAttribute(1)},
        {"beta", FloatAttribute(0)},
        {"limit", FloatAttribute(0)}});
}

}  // namespace

Result<bool> FuseExpertLoops(Graph& graph, const OperatorSet& operators, const OpContext& context) {
  const auto has = [&](std::string_view op) {
    return std::ranges::count(graph.nodes, op, &Node::op) > 0;
  };
  if (!has("TopK") ||
      (!has("NonZero") && !has("Equal") && std::ranges::none_of(graph.nodes, Sorts)))
    return false;
  Graph packed = graph;
  HEARTH_TRY(PackWeights(packed, /*all_tables=*/false));
  HEARTH_TRY(FusePatterns(packed));
  RemoveDeadNodes(packed);
  const std::vector<Loop> loops = LoopFinder(packed, operators, context).Run();
  if (loops.empty()) return false;
  const std::vector<Node> nodes = std::exchange(packed.nodes, {});
  for (const Node& node : nodes) {
    const auto loop = std::ranges::find(loops, node.Output(0), &Loop::sum);
    if (loop == loops.end()) {
      packed.nodes.push_back(node);
    } else {
      EmitExperts(packed, *loop, node);
    }
  }
  RemoveDeadNodes(packed);
  graph = std::move(packed);
  HEARTH_TRY(Verify(graph));
  return true;
}

}  // namespace hearth
