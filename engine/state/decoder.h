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
  KvSequence* sequence = nullptr;        // At most once in a step.
  std::span<const TokenId> tokens;       // At least one; appended to `sequence`.
  int logit_rows = 0;                    // Logits are wanted after this many of the last tokens.
  const KvSequence* cross_kv = nullptr;  // For a decoder with cross-attention: not empty.
};

struct DecoderLimits {
  int vocabulary_size = 0;
  int context_length = 0;
  int step_rows = 0;   // The most tokens in one step, over all its entries.
  int logit_rows = 0;  // The most logit rows in one step, likewise.
};

class Decoder {
 public:
  virtual ~Decoder() = default;

  virtual DecoderLimits limits() const = 0;
  virtual size_t page_bytes() const = 0;

  // Runs every entry in one pass over the weights, and blocks until that is done. Returns a row of
  // `vocabulary_size` logits for each one asked for, in order; the caller may change them, and they
  // last until the next step. A failure appends to no sequence.
  virtual Result<std::span<float>> Step(std::span<const StepEntry> entries) = 0;

 protected:
  // Refuses entries that are past the limits, and reserves the pages of the others.
  Status CheckAndReserve(std::span<const StepEntry> entries) const;
};

}  // namespace hearth
