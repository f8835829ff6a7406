// Advances several generations of one model in one pass over its weights.
#pragma once

#include <span>

#include "engine/generate/generation.h"
#include "engine/runtime/decoder.h"

namespace hearth {

class Batcher {
 public:
  explicit Batcher(Decoder& decoder);

  // An upper bound on what the next Step would take from the page pool for `generation`, so that
  // the caller can make room first.
  size_t BytesToStep(const Generation& generation) const;

  // Runs one bounded step. Generations that are decoding get their row first; prompts share the
  // rest, in the order given. Finished ones are passed over. A failure (no KV page, logits that are
  // not finite) ends only the generation that met it, and is its outcome().
  void Step(std::span<Generation* const> generations);
};

}  // namespace hearth
