#include <algorithm>
#include <cstring>

#include "engine/fused/cpu/operators.h"

namespace hearth {
namespace {

class ConvOperator final : public Operator, private plan::CausalConv {
 public:
  explicit ConvOperator(const CausalConv& conv) : CausalConv(conv) {}

  void Run(const Step& step) const override {
    step.ForEachRow(out, [&](int row) {
      const SequenceRows& rows = step.SequenceOf(row);
      std::array<const float*, kMostTaps> taps;
      for (int tap = 0; tap < weights.rows; ++tap) {
        const int index = row - rows.first_row - history() + tap * dilation;
        taps[tap] = index >= 0 ? step.Row(input, rows.first_row + index)
                               : StateRow(rows, history() + index);
      }
      step.kernels->convolve(std::span(taps).first(weights.rows), weights.plain, bias.data(),
                             out.width, step.Row(out, row));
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

CpuOperator Lower(const plan::CausalConv& conv) { return std::make_unique<ConvOperator>(conv); }

}  // namespace hearth
