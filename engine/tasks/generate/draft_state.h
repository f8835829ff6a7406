// One generation's use of a draft model: that model's KV, and how often its guesses are right.
//
//   generation.draft_state().Attach(small_decoder, /*cost=*/0.1F, KvSequence(pages, layout));
//   batcher.Step(...);
//   KvSequence for_the_next_turn = generation.draft_state().Detach(generation.tokens());
//
// The KV may lag behind the generation's tokens. ModelDrafter extends it when guesses would pay.
#pragma once

#include <array>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "engine/state/decoder.h"
#include "engine/tasks/generate/speculation_policy.h"

namespace hearth {

class DraftState {
 public:
  // `decoder` has the target's vocabulary, is not the target's own, and must stay alive until
  // Detach. `cost` is the time of its step, as a share of the target's. `cache` is one of its
  // sequences, and holds a prefix of the generation's tokens without the last one.
  void Attach(Decoder& decoder, float cost, KvSequence cache);
  // Returns the KV of a prefix of `tokens`, which are the generation's. Only while attached.
  KvSequence Detach(std::span<const TokenId> tokens);
  bool attached() const { return use_.has_value(); }
  // Only while attached.
  const KvSequence& cache() const { return use_->cache; }

  // Keeps the KV from growing beyond this many tokens.
  void LimitTo(int tokens) { most_tokens_ = tokens; }
  // The most that drafting takes from the pool while `cache` grows to `tokens` tokens.
  static size_t BytesToGrow(const KvSequence& cache, int tokens, int step_rows);

  // Why the draft model guesses no more for this generation, which goes on without it.
  const std::optional<Error>& failure() const { return failure_; }
  void Fail(Error error) { failure_ = std::move(error); }

  // The guesses that got a row of the target's steps, and how many of those were accepted.
  int guesses() const { return guesses_; }
  int hits() const { return hits_; }

 private:
  friend class Generation;
  friend class ModelDrafter;

  static constexpr float kUsualHitRate = 0.7F;

  struct Use {
    Decoder* decoder;
    float cost;
    KvSequence cache;
    // A state or a window cannot take a token back, so guesses then extend a fork of `cache`.
    std::optional<KvSequence> fork;
  };
  struct Guess {
    TokenId token;
    size_t confidence_class;
    bool has_row = false;
  };

  int ContextLength() const;
  // The longest sequence that the draft model may be given now. 0 if it cannot guess.
  int Room() const;
  KvSequence& SequenceForGuesses();
  // Notes a guess to which the draft model gave this probability. Returns its chance to be right.
  float AddGuess(TokenId token, float probability);
  void GiveLastGuessARow();

  // Call for each token that the target generates, and then EndStep with all the tokens.
  void Observe(TokenId token);
  void EndStep(std::span<const TokenId> tokens);

  std::optional<Use> use_;
  int most_tokens_ = std::numeric_limits<int>::max();
  std::optional<Error> failure_;

  std::vector<Guess> open_;  // This step's guesses.
  size_t scored_ = 0;
  HitRate hit_rate_{kUsualHitRate};
  std::array<HitRate, 6> hit_rate_by_confidence_{
      {{0.25F}, {0.4F}, {0.55F}, {0.7F}, {0.85F}, {0.95F}}};
  int steps_wanted_ = 0;  // The steps for which the n-grams had no confident guess.
  int guesses_ = 0;
  int hits_ = 0;
};

}  // namespace hearth
