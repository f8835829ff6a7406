#include "engine/fused/cpu/fused_decoder.h"

#include <chrono>
#include <cstring>
#include <vector>

#include "engine/package/package.h"

namespace hearth {
namespace {

class FusedDecoder final : public Decoder {
 public:
  FusedDecoder(std::shared_ptr<const FusedProgram> program, const StepSetup& setup,
               Workspace workspace, Profile* profile, ValueObserver observer)
      : program_(std::move(program)),
        setup_(setup),
        workspace_(std::move(workspace)),
        profile_(profile),
        observer_(std::move(observer)) {
    tokens_.reserve(setup.most_rows[0]);
    positions_.reserve(setup.most_rows[0]);
    sequences_.reserve(setup.most_rows[0]);
    sampled_rows_.reserve(setup.most_rows[1]);
  }

  DecoderLimits limits() const override { return LimitsOf(*program_, setup_); }

  SequenceLayout layout() const override { return program_->Layout(setup_.kv_type); }

 private:
  Result<std::span<float>> Run(std::span<const StepEntry> entries) override {
    HEARTH_TRY(program_->package->VerifyWeights(*setup_.threads));
    StackRows(entries);
    const hearth::Step step{setup_,
                            tokens_,
                            positions_,
                            sampled_rows_,
                            sequences_,
                            workspace_.arenas(),
                            workspace_.scratch()};
    for (size_t index = 0; index < program_->instructions.size(); ++index) {
      const FusedProgram::Instruction& instruction = program_->instructions[index];
      Execute(*workspace_.operators()[index], instruction.label, step);
      if (observer_) HEARTH_TRY(Show(instruction, step));
    }
    HEARTH_TRY(program_->package->CheckIntact());
    return CloseUpLogits(step);
  }

  Status Replay(const StepEntry& entry, int count) override {
    const auto rows = std::ranges::find(sequences_, entry.sequence, &SequenceRows::sequence);
    for (const CpuOperator& op : workspace_.operators()) op->Replay(setup_, *rows, count);
    return {};
  }

  void StackRows(std::span<const StepEntry> entries) {
    tokens_.clear();
    positions_.clear();
    sampled_rows_.clear();
    sequences_.clear();
    float* draft_inputs = workspace_.draft_inputs();
    for (const StepEntry& entry : entries) {
      const int first_row = static_cast<int>(tokens_.size());
      const int count = static_cast<int>(entry.tokens.size());
      sequences_.push_back({entry.sequence, entry.cross_kv, first_row, count, entry.drafts,
                            draft_inputs, program_->draft_floats, entry.adapter, entry.given_rows,
                            entry.cross_queries});
      draft_inputs += entry.drafts * program_->draft_floats;
      for (int index = 0; index < count; ++index) {
        tokens_.push_back(entry.tokens[index]);
        positions_.push_back(entry.sequence->size() + index);
        if (index >= count - entry.logit_rows) sampled_rows_.push_back(first_row + index);
      }
    }
  }

  void Execute(const Operator& op, const std::string& label, const hearth::Step& step) {
    if (profile_ == nullptr) return op.Run(step);
    const auto start = std::chrono::steady_clock::now();
    op.Run(step);
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    profile_->seconds_by_operator[label] += spent.count();
  }

  Status Show(const FusedProgram::Instruction& instruction, const hearth::Step& step) const {
    for (const auto& [name, rows] : instruction.outputs) {
      std::vector<float> dense;
      for (int row = 0; row < step.Count(rows); ++row) {
        dense.insert(dense.end(), step.Row(rows, row), step.Row(rows, row) + rows.width);
      }
      HEARTH_TRY(observer_(*instruction.node, *name,
                           Tensor::Of({step.Count(rows), rows.width}, std::move(dense))));
    }
    return {};
  }

  // Removes the padding between rows.
  std::span<float> CloseUpLogits(const hearth::Step& step) const {
    const Rows& logits = program_->logits();
    const size_t width = logits.width;
    float* first = step.Row(logits, 0);
    for (int row = 1; row < step.Count(logits) && logits.stride() != width; ++row) {
      std::memmove(first + row * width, step.Row(logits, row), width * sizeof(float));
    }
    return {first, step.Count(logits) * width};
  }

  const std::shared_ptr<const FusedProgram> program_;
  const StepSetup setup_;
  const Workspace workspace_;
  Profile* const profile_;
  const ValueObserver observer_;
  std::vector<TokenId> tokens_;
  std::vector<int> positions_;
  std::vector<int> sampled_rows_;
  std::vector<SequenceRows> sequences_;
};

}  // namespace

DecoderLimits LimitsOf(const FusedProgram& program, const StepSetup& setup) {
  return {program.logits().width, setup.context_length, setup.most_rows[0],
          setup.most_rows[1],     program.row_width,    setup.cross_length};
}

Result<Workspace> Workspace::Allocate(const FusedProgram& program, const StepSetup& setup) {
  Workspace workspace;
  size_t scratch_bytes = 0;
  for (const auto& instruction : program.instructions) {
    workspace.operators_.push_back(LowerToCpu(instruction.operation));
    scratch_bytes = std::max(scratch_bytes, workspace.operators_.back()->ScratchBytes(setup));
  }
  HEARTH_ASSIGN(workspace.scratch_, Buffer::Allocate(scratch_bytes));
  HEARTH_ASSIGN(workspace.draft_inputs_,
                Buffer::Allocate(program.draft_floats * sizeof(float) * setup.most_rows[1]));
  for (int set = 0; set < kRowSets; ++set) {
    HEARTH_ASSIGN(workspace.arenas_[set], Buffer::Allocate(program.floats_per_row[set] *
                                                           sizeof(float) * setup.most_rows[set]));
  }
  return workspace;
}

Result<std::unique_ptr<Decoder>> CreateFusedDecoder(std::shared_ptr<const FusedProgram> program,
                                                    const StepSetup& setup, Profile* profile,
                                                    ValueObserver observer) {
  HEARTH_ASSIGN(Workspace workspace, Workspace::Allocate(*program, setup));
  return std::make_unique<FusedDecoder>(std::move(program), setup, std::move(workspace), profile,
                                        std::move(observer));
}

}  // namespace hearth
