// A language model as generation sees it: tokens go in, logits come out.
//
//   KvSequence sequence(pages, decoder.page_bytes());
//   const StepEntry entry{&sequence, prompt, /*logit_rows=*/1};
//   HEARTH_ASSIGN(const std::span<float> logits, decoder.Step({&entry, 1}));
#pragma once

#include <cstddef>
#include <span>

#include "engine/base/result.h"
#include "engine/base/token.h"
#include "engine/state/kv_sequence.h"

namespace hearth {

struct StepEntry {
  KvSequence* sequence = nullptr;        // A sequence may appear only once in a step.
  std::span<const TokenId> tokens;       // At least one; appended to `sequence`.
  int logit_rows = 0;                    // Logits are wanted after this many of the last tokens.
  const KvSequence* cross_kv = nullptr;  // Non-empty, for a decoder with cross-attention.
};

struct DecoderLimits {
  int vocabulary_size = 0;
  int context_length = 0;
  int step_rows = 0;   // The most tokens in one step, over all its entries.
  int logit_rows = 0;  // The most logit rows in one step, over all its entries.
};

class Decoder {
 public:
  virtual ~Decoder() = default;

  virtual DecoderLimits limits() const = 0;
  virtual size_t page_bytes() const = 0;

  // Runs every entry in one pass over the weights, and blocks until that is done. Returns the
  // requested rows of `vocabulary_size` logits, in order. The caller may change them, and they are
  // valid until the next step. On failure, no sequence is extended.
  virtual Result<std::span<float>> Step(std::span<const StepEntry> entries) = 0;

 protected:
  // Fails if the entries exceed the limits, and otherwise reserves their KV pages.
  Status CheckAndReserve(std::span<const StepEntry> entries) const;
};

}  // namespace hearth
