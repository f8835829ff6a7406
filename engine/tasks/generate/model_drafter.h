// Drafts tokens for speculation with a smaller model. One step of that model makes the next guess
// for every generation of a batch.
//
// A guess is sampled with the request's own settings, and with the random number that the target
// will draw at that position. So the two models agree wherever their distributions nearly do.
//
// Holds only working memory. What lasts from step to step is in each generation's DraftState.
#pragma once

#include <span>
#include <vector>

#include "engine/tasks/generate/generation.h"
#include "engine/tasks/generate/sampler.h"

namespace hearth {

class ModelDrafter {
 public:
  // `vocabulary_size` is the width of the target's logits.
  explicit ModelDrafter(int vocabulary_size) : vocabulary_size_(vocabulary_size) {}

  // Adds guesses to the drafts of those generations that have a draft model, for as long as
  // `policy` finds them worth their time. Catching up with a generation's earlier tokens takes at
  // most as long as `prompt_rows` rows of the target. A failure ends only the use of the draft
  // model.
  void Draft(std::span<Generation* const> generations, int prompt_rows, SpeculationPolicy& policy,
             Sampler& sampler);

 private:
  struct Lane {
    Generation* generation;
    float chance = 1;  // That all of its guesses so far are right.
    bool goes_on = false;
  };

  static int Backlog(const Generation& generation);
  static bool IsWorthStarting(const Generation& generation, const StepCosts& costs);

  bool KeepLanesThatPay(SpeculationPolicy& policy);
  void PlanStep(const DecoderLimits& limits, int prompt_rows);
  void RunStep(Decoder& decoder, SpeculationPolicy& policy, Sampler& sampler);
  Status Guess(Lane& lane, std::span<const float> logits, SpeculationPolicy& policy,
               Sampler& sampler);
  float ProbabilityOf(TokenId token, float temperature);

  const size_t vocabulary_size_;
  std::vector<Generation*> waiting_;
  std::vector<Lane> lanes_;  // The generations of one draft model that are still guessing.
  std::vector<StepEntry> entries_;
  std::vector<Lane*> owners_;  // The lane of each entry.
  std::vector<TokenId> context_;
  std::vector<float> row_;
  std::vector<float> blocks_;
};

}  // namespace hearth
