#include "engine/state/kv_sequence.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace hearth {
namespace {

size_t PagesFor(int tokens) { return CeilDiv(tokens, kPageTokens); }

}  // namespace

int KvSequence::CommonPrefix(std::span<const TokenId> tokens) const {
  const auto mine = std::mismatch(tokens_.begin(), tokens_.end(), tokens.begin(), tokens.end());
  return static_cast<int>(mine.first - tokens_.begin());
}

size_t KvSequence::BytesToReserve(int count) const {
  size_t bytes = 0;
  for (size_t index = size() / kPageTokens; index < PagesFor(size() + count); ++index) {
    if (!Writable(index)) bytes += page_bytes_;
  }
  return bytes;
}

Status KvSequence::Reserve(int count) {
  const size_t pages = PagesFor(size() + count);
  for (size_t index = size() / kPageTokens; index < pages; ++index) {
    if (Writable(index)) continue;
    HEARTH_ASSIGN(KvPage fresh, pool_->Allocate(page_bytes_));
    if (index == pages_.size()) {
      pages_.push_back(std::move(fresh));
    } else {
      std::memcpy(fresh->data(), pages_[index]->data(), page_bytes_);
      pages_[index] = std::move(fresh);
    }
  }
  // So that Append, which is part of a step, never allocates.
  if (tokens_.capacity() < pages * kPageTokens) tokens_.reserve(2 * pages * kPageTokens);
  return {};
}

void KvSequence::Append(std::span<const TokenId> tokens) {
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
}

void KvSequence::Truncate(int count) {
  tokens_.resize(std::clamp(count, 0, size()));
  pages_.resize(PagesFor(size()));
}

}  // namespace hearth
