// Idle KV that the scheduler lends to the kv-writer thread for saving. The loan holds a reference
// to the pages, which keeps them from being modified or freed. The writer copies each page before
// it writes, so the scheduler can take the pages back without waiting for the disk.
#pragma once

#include <cstring>
#include <mutex>
#include <vector>

#include "daemon/memory/kv_store.h"
#include "daemon/memory/saved_blocks.h"

namespace hearth {

class KvLoan {
 public:
  explicit KvLoan(IdleKv entry)
      : entry_(std::move(entry)),
        tokens_(entry_.sequence.tokens().begin(), entry_.sequence.tokens().end()) {}

  const KvScope& scope() const { return entry_.scope; }
  const std::map<KvOwner, KvShare>& shares() const { return entry_.shares; }
  std::span<const TokenId> tokens() const { return tokens_; }
  const SequenceLayout& layout() const { return entry_.sequence.layout(); }

  // The last `count` positions, up to `length`, that the sequence can go on from, the latest first.
  // All but the first are checkpoints.
  std::vector<int> Positions(int length, size_t count) const {
    const std::lock_guard lock(mutex_);
    std::vector<int> positions = {entry_.sequence.Reach(length)};
    const auto checkpoints = entry_.sequence.checkpoints();
    for (auto each = checkpoints.rbegin(); each != checkpoints.rend(); ++each) {
      if (each->position < positions.back() && positions.size() < count)
        positions.push_back(each->position);
    }
    std::erase(positions, 0);
    return positions;
  }

  // Copies a page, leaving out any token past the block's end, or a state's bytes from `offset` on.
  // Returns false once the pages have been taken back, or their device is lost.
  bool Copy(const SavedBlock& block, size_t offset, std::span<std::byte> copy) const {
    const std::lock_guard lock(mutex_);
    const KvSequence& sequence = entry_.sequence;
    if (sequence.size() == 0) return false;
    if (copy.empty()) return true;
    const bool is_state = block.kind == BlockKind::kState;
    const std::byte* from =
        is_state ? sequence.StateAt(block.end) + offset : sequence.page(block.page(), block.kind);
    std::vector<std::byte> fetched;
    if (BlockAllocator* allocator = sequence.allocator()) {
      fetched.resize(copy.size());
      if (!allocator->Read({&from, 1}, fetched)) return false;
      from = fetched.data();
    }
    if (!is_state && block.tokens_in_page() < kPageTokens) {
      entry_.slots->CopyTokens(block.kind, from, block.tokens_in_page(), copy);
    } else {
      std::memcpy(copy.data(), from, copy.size());
    }
    return true;
  }

  // Only the scheduler thread may call the functions below.
  bool holds_pages() const { return entry_.sequence.size() > 0; }
  bool Holds(const KvSequence& other) const { return entry_.sequence.SharesBlockWith(other); }
  bool has_conversation() const { return entry_.has_conversation(); }
  void TakeBack() {
    const std::lock_guard lock(mutex_);
    entry_.sequence.Rewind(0);
  }

 private:
  mutable std::mutex mutex_;
  IdleKv entry_;
  const std::vector<TokenId> tokens_;
};

}  // namespace hearth
