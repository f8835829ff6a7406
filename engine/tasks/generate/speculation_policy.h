// Decides which guesses are worth a row of a step, from what rows cost and how often guesses hit.
#pragma once

#include <string_view>

namespace hearth {

inline constexpr int kMaxDraftTokens = 15;

// The assumed time of a step, in units of a one-row step. The first few rows hide behind the wait
// for the weights; after that, arithmetic sets the pace.
struct StepCosts {
  static StepCosts OfKernelSet(std::string_view name);

  float Of(int rows) const;

  int cheap_rows = 3;
  float cheap_row = 0.1F;
  float further_row = 0.25F;
};

// The share of the latest guesses that were right. The memory is about a dozen guesses.
struct HitRate {
  static constexpr float kLearningRate = 0.08F;

  void Score(bool hit) { value += kLearningRate * ((hit ? 1.F : 0.F) - value); }

  float value;
};

// Tracks a step's expected cost and expected tokens, as draft rows are added to it.
class SpeculationPolicy {
 public:
  // Starts with `rows` rows that each yield a token for certain, and room for `free_rows` more.
  SpeculationPolicy(const StepCosts& costs, int rows, int free_rows)
      : costs_(costs),
        rows_(rows),
        most_rows_(rows + free_rows),
        tokens_(static_cast<float>(rows)) {}

  const StepCosts& costs() const { return costs_; }

  // Adds a row that yields a token with probability `chance`, if there is room and that raises the
  // expected tokens per unit of time. Returns whether the row was added.
  bool AddIfWorthwhile(float chance);

  // Adds time that is spent on making guesses.
  void Charge(float cost) { guessing_cost_ += cost; }

  // The expected tokens per unit of time.
  float speed() const { return tokens_ / (costs_.Of(rows_) + guessing_cost_); }

 private:
  StepCosts costs_;
  int rows_;
  int most_rows_;
  float tokens_;
  float guessing_cost_ = 0;
};

}  // namespace hearth
