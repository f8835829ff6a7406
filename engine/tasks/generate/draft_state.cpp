#include "engine/tasks/generate/draft_state.h"

#include <algorithm>
#include <utility>

namespace hearth {
namespace {

// The probabilities at which each class of confidence but the first begins.
constexpr std::array kConfidenceSteps = {0.2F, 0.35F, 0.5F, 0.7F, 0.9F};

// A draft model that has backed off makes no guess to learn from. With each token its hit rate
// returns this far towards the usual one, so that it tries again every few dozen tokens.
constexpr float kRecoveryRate = 1.F / 512;

}  // namespace

void DraftState::Attach(Decoder& decoder, float cost, KvSequence cache) {
  use_ = {&decoder, cost, std::move(cache), std::nullopt};
}

KvSequence DraftState::Detach(std::span<const TokenId> tokens) {
  EndStep(tokens);
  KvSequence cache = std::move(use_->cache);
  use_.reset();
  return cache;
}

size_t DraftState::BytesToGrow(const KvSequence& cache, int tokens, int step_rows) {
  const SequenceLayout& layout = cache.layout();
  const size_t fork_bytes = layout.page_bytes + layout.window_page_bytes + layout.state_bytes;
  return cache.BytesToGrow(std::max(0, tokens - cache.size()), step_rows, /*checkpoints=*/1) +
         (layout.needs_checkpoints() ? fork_bytes : 0);
}

// Beyond a short context, every key would have to be computed again with other position tables.
int DraftState::ContextLength() const {
  const int short_context = use_->cache.layout().short_context;
  const int context = use_->decoder->limits().context_length;
  return short_context > 0 ? std::min(short_context, context) : context;
}

int DraftState::Room() const {
  return use_ && !failure_ ? std::min(most_tokens_, ContextLength()) : 0;
}

KvSequence& DraftState::SequenceForGuesses() {
  if (!use_->cache.layout().needs_checkpoints()) return use_->cache;
  if (!use_->fork) use_->fork = use_->cache;
  return *use_->fork;
}

float DraftState::AddGuess(TokenId token, float probability) {
  const size_t confidence_class =
      std::ranges::upper_bound(kConfidenceSteps, probability) - kConfidenceSteps.begin();
  open_.push_back({token, confidence_class});
  return hit_rate_by_confidence_[confidence_class].value;
}

void DraftState::GiveLastGuessARow() {
  open_.back().has_row = true;
  ++guesses_;
}

// A guess that got no row is scored too. Those after a miss followed another text, and are not.
void DraftState::Observe(TokenId token) {
  hit_rate_.value += kRecoveryRate * (kUsualHitRate - hit_rate_.value);
  if (scored_ == open_.size()) return;
  const Guess& guess = open_[scored_];
  const bool hit = guess.token == token;
  hit_rate_.Score(hit);
  hit_rate_by_confidence_[guess.confidence_class].Score(hit);
  if (hit && guess.has_row) ++hits_;
  scored_ = hit ? scored_ + 1 : open_.size();
}

void DraftState::EndStep(std::span<const TokenId> tokens) {
  if (!use_ || open_.empty()) return;
  open_.clear();
  scored_ = 0;
  use_->fork.reset();
  // The last token stays pending, since its logits give the next guess.
  use_->cache.Rewind(use_->cache.CommonPrefix(tokens.first(tokens.size() - 1)));
}

}  // namespace hearth
