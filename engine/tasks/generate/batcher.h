// Advances several generations of one model in one pass over its weights.
#pragma once

#include <limits>
#include <span>
#include <vector>

#include "engine/state/decoder.h"
#include "engine/tasks/generate/generation.h"
#include "engine/tasks/generate/sampler.h"

namespace hearth {

class Batcher {
 public:
  explicit Batcher(Decoder& decoder);

  // Runs one bounded step. Generations that are decoding get their row first; prompts share the
  // rest, in the order given. Finished ones are passed over. A failure (no KV page, logits that are
  // not finite) ends only the generation that met it, and is its outcome(). If more are
  // decoding than a step has rows, they take turns. Guesses get only the rows that are left.
  // `prompt_rows` bounds the prompts' part of the step, and so its time.
  void Step(std::span<Generation* const> generations,
            int prompt_rows = std::numeric_limits<int>::max());

 private:
  void PlanDecoding(std::span<Generation* const> generations);
  void PlanPrompts(std::span<Generation* const> generations, int most_rows);
  void PlanDrafts();
  void Add(Generation& generation, int rows);
  bool NeedsOneRow(const Generation& generation) const;

  Decoder& decoder_;
  const DecoderLimits limits_;
  Sampler sampler_;

  // The step being planned. Kept, so that a step does not allocate.
  std::vector<StepEntry> entries_;
  std::vector<Generation*> owners_;  // Of each entry.
  std::vector<Generation*> waiting_;
  int rows_ = 0;
  int logit_rows_ = 0;
};

}  // namespace hearth
