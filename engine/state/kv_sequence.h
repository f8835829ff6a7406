// One sequence's tokens and what a decoder computed from them: KV pages, a state of fixed size, and
// a few checkpoints.
//
//   KvSequence next_turn = last_turn;                     // Shares every block.
//   next_turn.Rewind(next_turn.CommonPrefix(prompt));
//   ... run the prompt from next_turn.size() on ...
//
// A state summarizes all the tokens so far, and pages behind a sliding window are released. So a
// sequence that has either can go back only to a checkpoint, which keeps a copy of the state and
// the window's pages.
//
// A copy is a fork: blocks are shared until one side is about to write to them. A sequence and its
// forks belong to one thread at a time.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "engine/base/result.h"
#include "engine/base/token.h"
#include "engine/kernels/kv_layout.h"
#include "engine/state/page_pool.h"
#include "engine/state/sequence_layout.h"

namespace hearth {

class KvSequence {
 public:
  // Why a later prompt may want to start from a position.
  enum class Reason : uint8_t { kTurnEnd, kFork };
  struct Checkpoint {
    int position;
    Reason reason;
    KvPage state;  // Null if the decoder has none.
  };

  KvSequence(PagePool& pool, const SequenceLayout& layout) : pool_(&pool), layout_(layout) {}

  const SequenceLayout& layout() const { return layout_; }
  int size() const { return static_cast<int>(tokens_.size()); }
  std::span<const TokenId> tokens() const { return tokens_; }
  int CommonPrefix(std::span<const TokenId> tokens) const;

  // Call before running a prompt. Empties a sequence that was computed with other position tables
  // than this prompt needs (see SequenceLayout::short_context).
  void BeginPrompt(int64_t prompt_tokens);
  bool has_long_prompt() const { return has_long_prompt_; }

  // ---- Memory

  // Null for the host's memory. Only an empty sequence can change it, since no two devices compute
  // the same bits.
  BlockAllocator* allocator() const { return allocator_; }
  Status UseAllocator(BlockAllocator* allocator);

  // Each block once, shared ones included, and the sum of their sizes.
  std::vector<const KvBlock*> Blocks() const;
  size_t bytes() const;
  bool SharesBlockWith(const KvSequence& other) const;

  // The most that it takes from the pool to grow by `count` tokens, in steps of up to `step_rows`,
  // with `checkpoints` new checkpoints on the way.
  size_t BytesToGrow(int count, int step_rows, int checkpoints) const;

  // ---- Growing

  // Makes the state and the next `count` positions writable. A failure leaves the tokens unchanged.
  Status Reserve(int count);
  // As Reserve, for a caller that has the finished blocks from elsewhere and will fill them in. It
  // leaves out the window pages that are behind the window after `count` more tokens.
  Status ReserveToRestore(int count);

  // The page that holds positions from `index * kPageTokens`. Null if it is behind the window.
  std::byte* page(int index, BlockKind kind = BlockKind::kPage) const;
  // The live state. A new sequence's is zeros.
  std::byte* state() const { return state_->data; }
  // As those two, for a device: see KvBlock::id. A page that is behind the window has 0.
  uint64_t page_id(int index, BlockKind kind = BlockKind::kPage) const;
  uint64_t state_id() const { return state_->id; }

  // Records the tokens whose results were written to the reserved blocks.
  void Append(std::span<const TokenId> tokens);
  // For a failure after the reserved blocks may have been written: gives up the live state.
  void AbandonReserved();
  // Releases the pages that were reserved and not filled, and those behind the window.
  void Trim();

  // ---- Going back

  // The longest prefix, of at most `count` tokens, that the sequence can go on from.
  int Reach(int count) const;
  // Keeps Reach(count) tokens, and returns that number.
  int Rewind(int count);
  // Rewinds until it holds at most `most_bytes`.
  void ShrinkTo(size_t most_bytes);

  // Does nothing unless the sequence needs checkpoints and can reach `position`. Past
  // kMaxCheckpoints, it drops the earliest of those that have the more common reason.
  void AddCheckpoint(int position, Reason reason);
  // In order of position.
  std::span<const Checkpoint> checkpoints() const { return checkpoints_; }
  // The position of the last checkpoint at a turn's end, or size() if there is none.
  int LastTurnEnd() const;
  void DropEarlierTurnEnds();
  // The state after `position` tokens. Reach(position) must be `position`.
  const std::byte* StateAt(int position) const;

 private:
  Status MakeWritable(KvPage& block, size_t bytes);
  Status ReserveFrom(int first_window_page, int count);
  void ReleaseBehindWindow();
  bool HasWindowAt(int position) const;
  const Checkpoint* CheckpointUpTo(int position) const;

  PagePool* pool_;
  BlockAllocator* allocator_ = nullptr;
  SequenceLayout layout_;
  bool has_long_prompt_ = false;
  std::vector<TokenId> tokens_;
  std::vector<KvPage> pages_;
  std::vector<KvPage> window_pages_;  // Null where neither the window nor a checkpoint needs one.
  KvPage state_;                      // Null until the first Reserve.
  std::vector<Checkpoint> checkpoints_;
};

}  // namespace hearth
