// Idle KV that the scheduler lends to the kv-writer thread for saving. The loan holds a reference
// to the pages, which keeps them from being modified or freed. The writer copies each page before
// it writes, so the scheduler can take the pages back without waiting for the disk.
#pragma once

#include <cstring>
#include <mutex>
#include <vector>

#include "daemon/memory/kv_store.h"

namespace hearth {

class KvLoan {
 public:
  explicit KvLoan(IdleKv entry)
      : entry_(std::move(entry)),
        tokens_(entry_.sequence.tokens().begin(), entry_.sequence.tokens().end()) {}

  const KvScope& scope() const { return entry_.scope; }
  const std::map<KvOwner, KvShare>& shares() const { return entry_.shares; }
  std::span<const TokenId> tokens() const { return tokens_; }
  size_t page_bytes() const { return entry_.sequence.page_bytes(); }

  // Copies page `index`, leaving out any token past the sequence's first `length`. Returns false
  // once the pages have been taken back.
  bool CopyPage(int index, int length, std::span<std::byte> copy) const {
    const std::lock_guard lock(mutex_);
    if (entry_.sequence.size() == 0) return false;
    if (const int count = length - index * kPageTokens; count < kPageTokens) {
      entry_.slots->CopyTokens(entry_.sequence.page(index), count, length, copy);
    } else {
      std::memcpy(copy.data(), entry_.sequence.page(index), copy.size());
    }
    return true;
  }

  // Only the scheduler thread may call the functions below.
  bool holds_pages() const { return entry_.sequence.size() > 0; }
  bool Holds(const KvSequence& other) const {
    return holds_pages() && entry_.sequence.page(0) == other.page(0);
  }
  bool has_conversation() const { return entry_.has_conversation(); }
  void TakeBack() {
    const std::lock_guard lock(mutex_);
    entry_.sequence.Truncate(0);
  }

 private:
  mutable std::mutex mutex_;
  IdleKv entry_;
  const std::vector<TokenId> tokens_;
};

}  // namespace hearth
