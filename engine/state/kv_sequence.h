// One sequence's tokens and the KV pages computed from them.
//
//   KvSequence next_turn = last_turn;                     // Shares every page.
//   next_turn.Truncate(next_turn.CommonPrefix(prompt));
//
// A copy is a fork: pages are shared until one side is about to write to them. A sequence and its
// forks belong to one thread at a time.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "engine/base/result.h"
#include "engine/base/token.h"
#include "engine/kernels/kv_layout.h"
#include "engine/state/page_pool.h"

namespace hearth {

class KvSequence {
 public:
  KvSequence(PagePool& pool, size_t page_bytes) : pool_(&pool), page_bytes_(page_bytes) {}

  int size() const { return static_cast<int>(tokens_.size()); }
  std::span<const TokenId> tokens() const { return tokens_; }
  int CommonPrefix(std::span<const TokenId> tokens) const;

  // The size of its pages, shared ones included.
  size_t bytes() const { return pages_.size() * page_bytes_; }
  size_t page_bytes() const { return page_bytes_; }

  // What Reserve(count) would take from the pool.
  size_t BytesToReserve(int count) const;

  // Makes the next `count` positions writable. A failure leaves the tokens unchanged.
  Status Reserve(int count);

  // The page that holds positions from `index * kPageTokens`.
  std::byte* page(int index) const { return pages_[index]->data(); }

  // Records the tokens whose keys and values were written to reserved positions.
  void Append(std::span<const TokenId> tokens);

  // Keeps the first `count` tokens, and releases the pages past them.
  void Truncate(int count);

 private:
  bool Writable(size_t index) const {
    return index < pages_.size() && pages_[index].use_count() == 1;
  }

  PagePool* pool_;
  size_t page_bytes_;
  std::vector<TokenId> tokens_;
  std::vector<KvPage> pages_;
};

}  // namespace hearth
