// A depthwise convolution over each token and the tokens before it. Its state is the input rows of
// the latest tokens, the oldest first.
#include <algorithm>
#include <cstring>

#include "engine/fused/cpu/operators.h"

namespace hearth {
namespace {

struct ConvSettings {
  Rows input, out;
  Table weights;  // A row for each tap, the oldest first.
  const float* bias = nullptr;
  int dilation = 1;
  size_t state_offset = 0;  // Both in floats.
  size_t draft_offset = 0;

  int history() const { return (weights.rows - 1) * dilation; }
};

class CausalConv final : public Operator, private ConvSettings {
 public:
  explicit CausalConv(const ConvSettings& settings) : ConvSettings(settings) {}

  void Run(const Step& step) const override {
    step.ForEachRow(out, [&](int row) {
      const SequenceRows& rows = step.SequenceOf(row);
      std::array<const float*, kMostTaps> taps;
      for (int tap = 0; tap < weights.rows; ++tap) {
        const int index = row - rows.first_row - history() + tap * dilation;
        taps[tap] = index >= 0 ? step.Row(input, rows.first_row + index)
                               : StateRow(rows, history() + index);
      }
      step.kernels->convolve(std::span(taps).first(weights.rows), weights.plain, bias, out.width,
                             step.Row(out, row));
    });
    for (const SequenceRows& rows : step.sequences) {
      Push(rows, {step.Row(input, rows.first_row), input.stride()}, rows.sure_rows());
      step.KeepDraftInputs(rows, input, draft_offset);
    }
  }

  void Replay(const StepSetup& /*setup*/, const SequenceRows& rows, int count) const override {
    Push(rows, {rows.draft_inputs + draft_offset, rows.draft_stride}, count);
  }

 private:
  float* StateRow(const SequenceRows& rows, size_t index) const {
    return reinterpret_cast<float*>(rows.sequence->state()) + state_offset + index * input.width;
  }

  void Push(const SequenceRows& rows, const TokenFloats& fresh, int count) const {
    for (int slot = 0; slot < history(); ++slot) {
      const int index = count - history() + slot;
      std::memcpy(StateRow(rows, slot),
                  index >= 0 ? fresh.data + index * fresh.stride : StateRow(rows, slot + count),
                  input.width * sizeof(float));
    }
  }
};

}  // namespace

BuiltOperator BuildCausalConv(NodeReader& node) {
  ConvSettings settings;
  HEARTH_ASSIGN(settings.input, node.Input(0));
  HEARTH_ASSIGN(settings.out, node.Output(0, settings.input, settings.input.width));
  HEARTH_ASSIGN(settings.weights, node.PlainMatrix(1));
  HEARTH_ASSIGN(settings.dilation, node.Int("dilation", 1, kMostDilation));
  if (!settings.input.SameShape({RowSet::kAll, settings.weights.columns}) ||
      settings.weights.rows > kMostTaps) {
    return Misshapen("its weights do not fit its input, or have too many taps");
  }
  if (node.HasInput(2)) {
    HEARTH_ASSIGN(const auto bias, node.Floats(2));
    if (std::ssize(bias) != settings.input.width)
      return Misshapen("its bias does not fit its input");
    settings.bias = bias.data();
  }
  settings.state_offset =
      node.context().TakeState(static_cast<size_t>(settings.history()) * settings.input.width);
  settings.draft_offset = node.context().TakeDraftInput(settings.input);
  return std::make_unique<CausalConv>(settings);
}

}  // namespace hearth
