// What a decoder keeps for each sequence, and how much memory that takes.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hearth {

// The allocations that a sequence is made of.
enum class BlockKind : uint8_t {
  kPage,        // kPageTokens positions of the attention layers that see every earlier token.
  kWindowPage,  // The same, of the layers with a sliding window.
  kState,       // What the convolutions and recurrences keep, whatever the sequence's length.
};

// With the live state, a sequence then holds at most four copies.
inline constexpr int kMaxCheckpoints = 3;

// A size is 0 if the decoder has no layer of that kind.
struct SequenceLayout {
  size_t page_bytes = 0;
  size_t window_page_bytes = 0;
  int window = 0;  // The longest sliding window, counting the query's own position.
  size_t state_bytes = 0;
  // If not 0, a prompt of more tokens than this has other position tables from its first token on,
  // as with LongRoPE.
  int short_context = 0;
  // Whether an answer that grows past `short_context` has its whole sequence computed again with
  // those tables, as in transformers. If not, the earlier keys stay, as in ONNX Runtime.
  bool recomputes_at_switch = false;

  bool operator==(const SequenceLayout&) const = default;

  size_t BytesOf(BlockKind kind) const {
    return kind == BlockKind::kPage         ? page_bytes
           : kind == BlockKind::kWindowPage ? window_page_bytes
                                            : state_bytes;
  }

  // Whether a sequence forgets something as it grows, and so cannot be cut at any token.
  bool needs_checkpoints() const { return window_page_bytes > 0 || state_bytes > 0; }

  bool IsLongPrompt(int64_t tokens) const { return short_context > 0 && tokens > short_context; }

  // The first window page that the token at `position` reads.
  int FirstWindowPage(int position) const;

  // The most window pages that a sequence holds during a step of `step_rows` tokens.
  uint64_t MostWindowPages(int checkpoints, int step_rows) const;

  // The most that a sequence holds on its way to `tokens` tokens, its checkpoints included.
  uint64_t MostBytes(int tokens, int step_rows) const;

  // The longest sequence, up to `limit` tokens, whose MostBytes are within `bytes`.
  int TokensWithin(uint64_t bytes, int step_rows, int limit) const;
};

}  // namespace hearth
