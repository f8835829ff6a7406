// A language model as generation sees it: tokens go in, logits come out.
//
//   KvSequence sequence(pages, decoder.layout());
//   const StepEntry entry{&sequence, prompt, /*logit_rows=*/1};
//   HEARTH_ASSIGN(const std::span<float> logits, decoder.Step({&entry, 1}));
#pragma once

#include <cstddef>
#include <limits>
#include <span>

#include "engine/base/result.h"
#include "engine/base/token.h"
#include "engine/state/kv_sequence.h"

namespace hearth {

class Adapter;

inline constexpr float kOmittedLogit = std::numeric_limits<float>::lowest();

struct StepEntry {
  KvSequence* sequence = nullptr;        // A sequence may appear only once in a step.
  std::span<const TokenId> tokens;       // At least one; appended to `sequence`.
  int logit_rows = 0;                    // Logits are wanted after this many of the last tokens.
  const KvSequence* cross_kv = nullptr;  // Non-empty, for a decoder with cross-attention.
  // This many of the last tokens are guesses, fewer than `logit_rows`. They are run, but they are
  // appended only by Decoder::Accept.
  int drafts = 0;
  // One of this decoder's model, and the same in all of a sequence's steps. Its package is the
  // caller's to verify, so that a damaged one does not fail the other entries.
  const Adapter* adapter = nullptr;
  // Empty, or one for each token. A negative token takes these `row_width` floats as its embedding.
  std::span<const float* const> given_rows;
  // Empty, or for each cross-attention either null or room for each token's queries, which are
  // copied there, scaled. Of query heads that share a KV head, only the first is copied.
  std::span<float* const> cross_queries;
  // If not 0, only this many of each row's largest logits matter. They come with their ties, and
  // any other may be kOmittedLogit. Logits that are not finite count as the largest.
  int candidates = 0;
};

struct DecoderLimits {
  int vocabulary_size = 0;
  int context_length = 0;
  int step_rows = 0;     // The most tokens in one step, over all its entries.
  int logit_rows = 0;    // The most logit rows in one step, over all its entries.
  int row_width = 0;     // 0 if the decoder takes no given rows.
  int cross_length = 0;  // The most positions of cross-attention KV; 0 without cross-attention.
};

class Decoder {
 public:
  virtual ~Decoder() = default;

  virtual DecoderLimits limits() const = 0;
  virtual SequenceLayout layout() const = 0;
  // Where its sequences' blocks must be. Null for the host's memory.
  virtual BlockAllocator* allocator() const { return nullptr; }

  // As KvSequence::Reserve, in that memory. Step does it too.
  Status Reserve(KvSequence& sequence, int count) const {
    HEARTH_TRY(sequence.UseAllocator(allocator()));
    return sequence.Reserve(count);
  }

  // Runs every entry in one pass over the weights, and blocks until that is done. Returns the
  // requested rows of `vocabulary_size` logits, in order. The caller may change them, and they are
  // valid until the next step. On failure, no sequence is extended, and one with a state may have
  // been rewound.
  Result<std::span<float>> Step(std::span<const StepEntry> entries);

  // Appends the first `count` drafts of an entry of the last step. Call it at most once for an
  // entry, before anything else changes the entry's sequence. A failure is as for Step.
  Status Accept(const StepEntry& entry, int count);

 private:
  // Writes the KV of every token, and brings each state up to the entry's drafts. The entries are
  // within the limits, and their blocks are reserved.
  virtual Result<std::span<float>> Run(std::span<const StepEntry> entries) = 0;
  // Brings the entry's state past its first `count` drafts.
  virtual Status Replay(const StepEntry& /*entry*/, int /*count*/) { return {}; }

  Status CheckAndReserve(std::span<const StepEntry> entries) const;
};

}  // namespace hearth
