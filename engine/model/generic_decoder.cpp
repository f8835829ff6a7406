#include "engine/model/generic_decoder.h"

#include "engine/generic/generic_step.h"
#include "engine/generic/state_layout.h"
#include "engine/package/package.h"

namespace hearth {
namespace {

// Of freed tensors, what is kept for the next step.
constexpr uint64_t kSpareBytes = 64 << 20;

class GenericDecoder final : public Decoder {
 public:
  GenericDecoder(std::shared_ptr<const Model> model, OpContext context, int step_rows)
      : model_(std::move(model)),
        layout_(model_->state_layout()),
        context_(std::move(context)),
        step_rows_(step_rows) {}

  // One row of logits, since some graphs give no more, and drafts would cost what they save.
  DecoderLimits limits() const override {
    return {model_->info().vocabulary_size, model_->info().context_length, step_rows_, 1};
  }

  SequenceLayout layout() const override { return layout_.sequence(); }

 private:
  Result<std::span<float>> Run(std::span<const StepEntry> entries) override {
    logits_.clear();
    for (const StepEntry& entry : entries) HEARTH_TRY(RunEntry(entry));
    context_.memory.Trim(kSpareBytes);
    return std::span(logits_);
  }

  Status RunEntry(const StepEntry& entry) {
    // Without states, a run is good only for its logits.
    if (layout_.empty() && entry.logit_rows == 0) return {};
    const KvSequence& sequence = *entry.sequence;
    const int known = layout_.empty() ? 0 : sequence.size();
    std::vector<TokenId> tokens(sequence.tokens().begin() + known, sequence.tokens().end());
    tokens.insert(tokens.end(), entry.tokens.begin(), entry.tokens.end());
    const int total = known + static_cast<int>(tokens.size());
    const int most = TakesOneToken(*model_->generic())
                         ? 1
                         : model_->package().description().generation->step_tokens;
    GenericStep step;
    for (int first = known, end = 0; first < total; first = end) {
      end = most > 0 && most < total - first ? first + most : total;
      HEARTH_ASSIGN(const auto states, layout_.Load(sequence, first, context_.memory));
      HEARTH_ASSIGN(step, RunGenericStep(*model_->generic(), context_,
                                         std::span(tokens).subspan(first - known, end - first),
                                         first, states));
      HEARTH_TRY(layout_.Store(sequence, first, end, step.states));
    }
    if (entry.logit_rows == 0) return {};
    const int width = limits().vocabulary_size;
    HEARTH_REQUIRE(step.logits.dim(1) == width, "the graph gave {} logits, not {}",
                   step.logits.dim(1), width);
    const float* end = step.logits.data<float>() + step.logits.size();
    logits_.assign(end - width, end);
    return {};
  }

  const std::shared_ptr<const Model> model_;
  const StateLayout& layout_;
  const OpContext context_;
  const int step_rows_;
  std::vector<float> logits_;
};

}  // namespace

std::unique_ptr<Decoder> CreateGenericDecoder(std::shared_ptr<const Model> model, OpContext context,
                                              int step_rows) {
  // A graph computes logits for every token of a step, so a longer one would hold up others.
  return std::make_unique<GenericDecoder>(std::move(model), std::move(context),
                                          std::min(step_rows, kPageTokens));
}

}  // namespace hearth
