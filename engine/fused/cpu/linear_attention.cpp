#include "engine/kernels/linear_attention.h"

#include <algorithm>

#include "engine/fused/cpu/operators.h"

namespace hearth {
namespace {

// In the order of Recurrence::Updating.
constexpr TokenFloats LinearAttention::Operands::*kUpdatingOperands[] = {
    &LinearAttention::Operands::key, &LinearAttention::Operands::value,
    &LinearAttention::Operands::decay, &LinearAttention::Operands::beta};

class LinearAttentionOperator final : public Operator, private plan::Recurrence {
 public:
  explicit LinearAttentionOperator(const Recurrence& recurrence) : Recurrence(recurrence) {}

  // Two blocks for each thread: the copy that drafts run on, and LinearAttention's spare.
  size_t ScratchBytes(const StepSetup& setup) const override {
    return 2 * attention.block_floats() * setup.threads->threads() * sizeof(float);
  }

  void Run(const Step& step) const override {
    LinearAttention::Operands all{.query = {step.Row(query, 0), query.stride()},
                                  .out = step.Row(out, 0),
                                  .out_stride = out.stride()};
    for (size_t index = 0; index < updating.size(); ++index) {
      if (!updating[index]) continue;
      all.*kUpdatingOperands[index] = {step.Row(*updating[index], 0), updating[index]->stride()};
      for (const SequenceRows& rows : step.sequences)
        step.KeepDraftInputs(rows, *updating[index], draft_offsets[index]);
    }
    step.threads->For(attention.blocks(), [&](int block, int thread) {
      float* copy = reinterpret_cast<float*>(step.scratch) + 2 * attention.block_floats() * thread;
      float* spare = copy + attention.block_floats();
      for (const SequenceRows& rows : step.sequences) {
        float* state = StateBlock(rows, block);
        attention.Run(*step.kernels, block, all.From(rows.first_row), rows.sure_rows(), state,
                      spare);
        if (rows.drafts == 0) continue;
        std::copy_n(state, attention.block_floats(), copy);
        attention.Run(*step.kernels, block, all.From(rows.first_row + rows.sure_rows()),
                      rows.drafts, copy, spare);
      }
    });
  }

  void Replay(const StepSetup& setup, const SequenceRows& rows, int count) const override {
    LinearAttention::Operands kept;
    for (size_t index = 0; index < updating.size(); ++index) {
      if (updating[index])
        kept.*kUpdatingOperands[index] = {rows.draft_inputs + draft_offsets[index],
                                          rows.draft_stride};
    }
    setup.threads->For(attention.blocks(), [&](int block, int /*thread*/) {
      attention.Run(*setup.kernels, block, kept, count, StateBlock(rows, block), nullptr);
    });
  }

 private:
  float* StateBlock(const SequenceRows& rows, int block) const {
    return reinterpret_cast<float*>(rows.sequence->state()) + state_offset +
           block * attention.block_floats();
  }
};

}  // namespace

CpuOperator Lower(const plan::Recurrence& recurrence) {
  return std::make_unique<LinearAttentionOperator>(recurrence);
}

}  // namespace hearth
