// Advances several generations of one model in one pass over its weights.
#pragma once

#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "engine/state/decoder.h"
#include "engine/tasks/generate/generation.h"
#include "engine/tasks/generate/model_drafter.h"
#include "engine/tasks/generate/sampler.h"

namespace hearth {

class Batcher {
 public:
  // Is told of an error with the code kDevice, which then ends no generation. The caller must
  // suspend them all, and go on with another decoder.
  using DeviceFailed = std::function<void(const Error&)>;

  explicit Batcher(Decoder& decoder, const StepCosts& costs = {},
                   DeviceFailed device_failed = nullptr);

  // Runs one bounded step. Generations that are decoding get their row first, taking turns if there
  // are more of them than rows. Prefill shares the remaining rows, in the order given, and draft
  // tokens get any that are left. Generations that are finished, or need encoding, are skipped.
  // Steps of the generations' draft models run first.
  //
  // A failure (no KV page, logits that are not finite) ends only the generation that met it, and
  // becomes its outcome(). `prompt_rows` bounds the step's prefill rows, and so its time.
  void Step(std::span<Generation* const> generations,
            int prompt_rows = std::numeric_limits<int>::max());

 private:
  void PlanDecoding(std::span<Generation* const> generations);
  void PlanPrompts(std::span<Generation* const> generations, int most_rows);
  void PlanDrafts(int prompt_rows);
  static void AddDrafts(StepEntry& entry, Generation& generation);
  void Add(Generation& generation, int rows);
  void Fail(std::span<Generation* const> generations, const Error& error);
  bool NeedsOneRow(const Generation& generation) const;

  Decoder& decoder_;
  const DecoderLimits limits_;
  const StepCosts costs_;
  const DeviceFailed device_failed_;
  Sampler sampler_;
  ModelDrafter model_drafter_;

  // The step being planned. Kept, so that a step does not allocate.
  std::vector<StepEntry> entries_;
  std::vector<Generation*> owners_;  // The generation of each entry.
  std::vector<Generation*> waiting_;
  int rows_ = 0;
  int logit_rows_ = 0;
};

}  // namespace hearth
