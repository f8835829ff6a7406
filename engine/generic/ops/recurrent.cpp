// Recurrent layers.
#include <algorithm>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/recurrent_functions.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

enum Input : size_t {
  kX,
  kW,
  kR,
  kGateBias,
  kSequenceLengths,
  kFirstHidden,
  kFirstCell,
  kPeepholes,
  // Only DynamicQuantizeLSTM has these. Each is followed by its zero point.
  kWScale,
  kRScale = kWScale + 2
};

// Each is [batch, hidden].
struct State {
  Tensor hidden, cell;
};

// x times the transpose of `weights`. A quantized layer first rounds x to 8 bits.
Result<Tensor> Product(const OpCall& call, Tensor x, const Tensor& weights) {
  if (call.has(kWScale)) {
    HEARTH_ASSIGN(x, RoundToBytes(call, x));
  }
  return MatMul(call, x, weights, /*transposed=*/!call.has(kWScale));
}

// The places of a direction's functions, in the specification's letters.
enum Function : size_t { kF, kG, kH };

// One direction's weights.
struct Layer {
  const OpCall& call;
  int64_t size;
  std::span<const RecurrentFunction> functions;
  Tensor recurrence, recurrence_bias, peepholes;

  Result<Tensor> Part(const Tensor& gates, int index) const {
    return Narrow(call, gates, gates.rank() - 1, index * size, size);
  }
  Result<Tensor> Recur(const Tensor& hidden) const {
    HEARTH_ASSIGN(const Tensor product, Product(call, hidden, recurrence));
    return AddBias(call, product, recurrence_bias);
  }
  // function(the gate's part of `gates` + `more`)
  Result<Tensor> Gate(const Tensor& gates, int index, const Tensor& more, Function function) const {
    HEARTH_ASSIGN(const Tensor part, Part(gates, index));
    HEARTH_ASSIGN(Tensor sum, AddBias(call, part, more));
    if (call.node().Has("clip")) {
      const double bound = call.node().Float("clip", 0);
      HEARTH_ASSIGN(sum,
                    MapFloats(call, sum, [=](double x) { return std::clamp(x, -bound, bound); }));
    }
    return functions[function].Apply(call, sum);
  }
};

// `input` is this step's product with W.
Result<State> PlainStep(const Layer& layer, const Tensor& input, const State& state) {
  HEARTH_ASSIGN(const Tensor recurred, layer.Recur(state.hidden));
  HEARTH_ASSIGN(Tensor hidden, layer.Gate(input, 0, recurred, kF));
  return State{std::move(hidden), state.cell};
}

// The gates are update, reset and candidate.
Result<State> GruStep(const Layer& layer, const Tensor& input, const State& state) {
  const OpCall& call = layer.call;
  HEARTH_ASSIGN(Tensor recurred, layer.Recur(state.hidden));
  HEARTH_ASSIGN(const Tensor gates, Add(call, input, recurred));
  HEARTH_ASSIGN(const Tensor update, layer.Gate(gates, 0, {}, kF));
  HEARTH_ASSIGN(const Tensor reset, layer.Gate(gates, 1, {}, kF));
  const bool resets_first = call.node().Int("linear_before_reset", 0) == 0;
  if (resets_first) {
    HEARTH_ASSIGN(const Tensor remembered, Multiply(call, state.hidden, reset));
    HEARTH_ASSIGN(recurred, layer.Recur(remembered));
  }
  HEARTH_ASSIGN(recurred, layer.Part(recurred, 2));
  HEARTH_ASSIGN(recurred, resets_first ? recurred : Multiply(call, recurred, reset));
  HEARTH_ASSIGN(const Tensor candidate, layer.Gate(input, 2, recurred, kG));
  HEARTH_ASSIGN(const Tensor change, Subtract(call, state.hidden, candidate));
  HEARTH_ASSIGN(const Tensor kept, Multiply(call, change, update));
  HEARTH_ASSIGN(Tensor hidden, Add(call, candidate, kept));
  return State{std::move(hidden), state.cell};
}

// The gates are input, output, forget and candidate.
Result<State> LstmStep(const Layer& layer, const Tensor& input, const State& state) {
  const OpCall& call = layer.call;
  HEARTH_ASSIGN(const Tensor recurred, layer.Recur(state.hidden));
  HEARTH_ASSIGN(const Tensor gates, Add(call, input, recurred));
  const auto gate = [&](int index, const Tensor& cell) -> Result<Tensor> {
    Tensor peep;
    if (layer.peepholes.present()) {
      HEARTH_ASSIGN(peep, layer.Part(layer.peepholes, index));
      HEARTH_ASSIGN(peep, Multiply(call, cell, peep));
    }
    return layer.Gate(gates, index, peep, kF);
  };
  HEARTH_ASSIGN(const Tensor candidate, layer.Gate(gates, 3, {}, kG));
  HEARTH_ASSIGN(const Tensor admit, gate(0, state.cell));
  HEARTH_ASSIGN(const Tensor keep, call.node().Int("input_forget", 0) == 0
                                       ? gate(2, state.cell)
                                       : MapFloats(call, admit, [](double x) { return 1 - x; }));
  HEARTH_ASSIGN(const Tensor admitted, Multiply(call, candidate, admit));
  HEARTH_ASSIGN(const Tensor kept, Multiply(call, state.cell, keep));
  HEARTH_ASSIGN(Tensor cell, Add(call, admitted, kept));
  HEARTH_ASSIGN(const Tensor squashed, layer.functions[kH].Apply(call, cell));
  HEARTH_ASSIGN(const Tensor show, gate(1, cell));
  HEARTH_ASSIGN(Tensor hidden, Multiply(call, squashed, show));
  return State{std::move(hidden), std::move(cell)};
}

// Entry `index` of the first axis, which must leave `shape`.
Result<Tensor> Entry(const OpCall& call, const Tensor& x, int64_t index, const Shape& shape) {
  if (!x.present()) return x;
  HEARTH_ASSIGN(const Tensor entry, Narrow(call, x, 0, index, 1));
  return Reshape(entry, shape);
}

// A direction's W or R, as Product takes it.
Result<Tensor> WeightsOf(const OpCall& call, Input input, int direction, int64_t width,
                         int64_t depth) {
  const Tensor& weights = call.in(input);
  if (!call.has(kWScale)) return Entry(call, weights, direction, {width, depth});
  const size_t scales = input == kW ? kWScale : kRScale;
  HEARTH_ASSIGN(const Tensor codes, Entry(call, weights, direction, {depth, width}));
  HEARTH_ASSIGN(const Tensor scale, Entry(call, call.in(scales), direction, {-1}));
  HEARTH_ASSIGN(const Tensor zero, Entry(call, call.in(scales + 1), direction, {-1}));
  HEARTH_ASSIGN(const Tensor centered, CenterBytes(call, codes, zero));
  return Multiply(call, centered, scale);
}

// Between the node's layout and the one that has the batch second.
Result<Tensor> Relayout(const OpCall& call, const Tensor& x) {
  return x.present() && call.node().Int("layout", 0) != 0 ? SwapAxes(call, x, 0, 1) : x;
}

struct Cell {
  int gates;
  std::string_view usual_functions;
  Result<State> (*step)(const Layer&, const Tensor&, const State&);
};

constexpr Cell kPlain{1, "Tanh", PlainStep};
constexpr Cell kGru{3, "Sigmoid,Tanh", GruStep};
constexpr Cell kLstm{4, "Sigmoid,Tanh,Tanh", LstmStep};

// Writes the direction's part of `y`, which is [time, direction, batch, hidden].
Result<State> RunDirection(const OpCall& call, const Tensor& x, int direction, const Cell& cell,
                           std::span<const RecurrentFunction> functions, const Tensor& y) {
  const int64_t batch = y.dim(2), size = y.dim(3), width = cell.gates * size;
  HEARTH_ASSIGN(const Tensor w, WeightsOf(call, kW, direction, width, x.dim(2)));
  HEARTH_ASSIGN(const Tensor biases, Entry(call, call.in(kGateBias), direction, {2, width}));
  HEARTH_ASSIGN(const Tensor input_bias, Entry(call, biases, 0, {width}));
  Layer layer{call, size, functions};
  HEARTH_ASSIGN(layer.recurrence, WeightsOf(call, kR, direction, width, size));
  HEARTH_ASSIGN(layer.recurrence_bias, Entry(call, biases, 1, {width}));
  HEARTH_ASSIGN(layer.peepholes, Entry(call, call.in(kPeepholes), direction, {3 * size}));
  HEARTH_ASSIGN(const Tensor zeros, Filled(call, x.type(), {batch, size}, 0));
  State state;
  for (const auto& [part, input] :
       {std::pair{&state.hidden, kFirstHidden}, {&state.cell, kFirstCell}}) {
    HEARTH_ASSIGN(const Tensor given, Relayout(call, call.in(input)));
    HEARTH_ASSIGN(*part, given.present() ? Entry(call, given, direction, {batch, size}) : zeros);
  }
  HEARTH_ASSIGN(Tensor inputs, Product(call, x, w));
  HEARTH_ASSIGN(inputs, AddBias(call, inputs, input_bias));
  HEARTH_ASSIGN(const Tensor live, call.New(ElementType::kBool, {batch, 1}));
  const bool backwards = direction == 1 || call.node().Text("direction", "") == "reverse";
  for (int64_t done = 0; done < x.dim(0) && y.data() != nullptr; ++done) {
    call.YieldIfDue();
    const int64_t time = backwards ? x.dim(0) - 1 - done : done;
    for (int64_t row = 0; row < batch; ++row) {
      live.data<uint8_t>()[row] =
          !call.has(kSequenceLengths) || time < call.in(kSequenceLengths).Int(row) ? 1 : 0;
    }
    HEARTH_ASSIGN(const Tensor input, Entry(call, inputs, time, {batch, width}));
    HEARTH_ASSIGN(const State next, cell.step(layer, input, state));
    HEARTH_ASSIGN(state.hidden, Select(call, live, next.hidden, state.hidden));
    HEARTH_ASSIGN(state.cell, Select(call, live, next.cell, state.cell));
    HEARTH_ASSIGN(const Tensor out, Select(call, live, next.hidden, zeros));
    std::copy_n(out.data(), out.bytes(), y.data() + (time * y.dim(1) + direction) * out.bytes());
  }
  return state;
}

template <const Cell& kCell>
Status Recurrent(OpCall& call) {
  const Tensor& r = call.in(kR);
  HEARTH_ASSIGN(const Tensor x, Relayout(call, call.in(kX)));
  HEARTH_REQUIRE(x.rank() == 3 && r.rank() == 3 &&
                     (!call.has(kSequenceLengths) || call.in(kSequenceLengths).size() == x.dim(1)),
                 "its weights or lengths do not fit {}", Describe(x.shape()));
  const int64_t size = r.dim(call.has(kWScale) ? 1 : 2);
  HEARTH_REQUIRE(call.node().Float("clip", 0) >= 0, "its clip is negative");
  HEARTH_REQUIRE(call.node().Int("hidden_size", size) == size,
                 "its hidden_size does not fit its weights {}", Describe(r.shape()));
  const int directions = call.node().Text("direction", "") == "bidirectional" ? 2 : 1;
  HEARTH_ASSIGN(const auto functions,
                ReadRecurrentFunctions(call.node(), kCell.usual_functions, directions));
  HEARTH_ASSIGN(const Tensor y, call.New(x.type(), {x.dim(0), directions, x.dim(1), size}));
  std::array<std::vector<Tensor>, 2> lasts;
  for (int direction = 0; direction < directions; ++direction) {
    HEARTH_ASSIGN(const State last,
                  RunDirection(call, x, direction, kCell, functions[direction], y));
    lasts[0].push_back(last.hidden.WithShape({1, x.dim(1), size}));
    lasts[1].push_back(last.cell.WithShape({1, x.dim(1), size}));
  }
  for (const size_t part : {0, 1}) {
    HEARTH_ASSIGN(const Tensor joined, Concatenate(call, lasts[part], 0));
    HEARTH_TRY(call.Give(Relayout(call, joined), 1 + part));
  }
  return call.Give(call.node().Int("layout", 0) != 0 ? Transpose(call, y, {2, 0, 1, 3}) : y);
}

#define HEARTH_RECURRENT_ATTRIBUTES                                                            \
  "activation_alpha activation_beta activations clip direction=forward|reverse|bidirectional " \
  "hidden_size "

constexpr OpSpec kRecurrentOps[] = {
    {"GRU", 7, "F F F F? I? F?", 2, HEARTH_RECURRENT_ATTRIBUTES "layout linear_before_reset",
     Recurrent<kGru>},
    {"LSTM", 7, "F F F F? I? F? F? F?", 3, HEARTH_RECURRENT_ATTRIBUTES "input_forget layout",
     Recurrent<kLstm>},
    {"RNN", 7, "F F F F? I? F?", 2, HEARTH_RECURRENT_ATTRIBUTES "layout", Recurrent<kPlain>},
    {"com.microsoft.DynamicQuantizeLSTM", 1, "F Z Z F? I? F? F? F? F Z F Z", 3,
     HEARTH_RECURRENT_ATTRIBUTES "input_forget", Recurrent<kLstm>},
};

}  // namespace

std::span<const OpSpec> RecurrentOps() { return kRecurrentOps; }

}  // namespace hearth
