// Linear attention: gated delta nets, Mamba-2 and their relatives.
#include "engine/kernels/linear_attention.h"

#include <algorithm>

#include "engine/fused/cpu/operators.h"

namespace hearth {
namespace {

// The inputs that change the state, in the order of the node's inputs after the query.
constexpr TokenFloats LinearAttention::Operands::*kUpdating[] = {
    &LinearAttention::Operands::key, &LinearAttention::Operands::value,
    &LinearAttention::Operands::decay, &LinearAttention::Operands::beta};

struct RecurrenceSettings {
  LinearAttention attention{};
  Rows query, out;
  std::array<std::optional<Rows>, std::size(kUpdating)> updating;
  std::array<size_t, std::size(kUpdating)> draft_offsets{};
  size_t state_offset = 0;
};

class LinearAttentionOperator final : public Operator, private RecurrenceSettings {
 public:
  explicit LinearAttentionOperator(const RecurrenceSettings& settings)
      : RecurrenceSettings(settings) {}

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
      all.*kUpdating[index] = {step.Row(*updating[index], 0), updating[index]->stride()};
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
        kept.*kUpdating[index] = {rows.draft_inputs + draft_offsets[index], rows.draft_stride};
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

// Inputs: query, key, value, and optionally decay and beta.
BuiltOperator BuildLinearAttention(NodeReader& node) {
  RecurrenceSettings settings;
  HEARTH_ASSIGN(settings.query, node.Input(0));
  std::array<int64_t, std::size(kUpdating)> widths{};
  for (int index = 0; index < std::ssize(widths); ++index) {
    if (!node.HasInput(index + 1)) continue;
    HEARTH_ASSIGN(const Rows rows, node.Input(index + 1));
    if (rows.set != RowSet::kAll || settings.query.set != RowSet::kAll)
      return Misshapen("its inputs lack rows");
    settings.updating[index] = rows;
    settings.draft_offsets[index] = node.context().TakeDraftInput(rows);
    widths[index] = rows.width;
  }
  HEARTH_ASSIGN(const int heads, node.Int("heads", 1, INT32_MAX));
  HEARTH_ASSIGN(const int value_heads, node.Int("value_heads", 1, INT32_MAX));
  HEARTH_ASSIGN(const float scale, node.Float("scale"));
  const Result<LinearAttention> attention =
      LinearAttention::Of({settings.query.width, widths[0], widths[1], widths[2], widths[3]}, heads,
                          value_heads, scale);
  if (!attention) return Misshapen(attention.error().message);
  settings.attention = *attention;
  HEARTH_ASSIGN(settings.out, node.Output(0, settings.query, attention->out_width()));
  settings.state_offset = node.context().TakeState(attention->blocks() * attention->block_floats());
  return std::make_unique<LinearAttentionOperator>(settings);
}

}  // namespace hearth
