#include "engine/state/kv_sequence.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace hearth {
namespace {

int PagesFor(int tokens) { return CeilDiv(tokens, kPageTokens); }
int PageStart(int position) { return position / kPageTokens * kPageTokens; }

// How many of the pages from `first` up to `end` are missing or shared.
size_t CountUnwritable(const std::vector<KvPage>& pages, int first, int end) {
  size_t count = 0;
  for (int index = first; index < end; ++index) {
    if (index >= std::ssize(pages) || pages[index].use_count() != 1) ++count;
  }
  return count;
}

}  // namespace

int KvSequence::CommonPrefix(std::span<const TokenId> tokens) const {
  const auto mine = std::mismatch(tokens_.begin(), tokens_.end(), tokens.begin(), tokens.end());
  return static_cast<int>(mine.first - tokens_.begin());
}

void KvSequence::BeginPrompt(int64_t prompt_tokens) {
  const bool is_long = layout_.IsLongPrompt(prompt_tokens);
  if (std::exchange(has_long_prompt_, is_long) != is_long) Rewind(0);
}

Status KvSequence::UseAllocator(BlockAllocator* allocator) {
  if (allocator == allocator_) return {};
  HEARTH_REQUIRE(size() == 0, "the KV pages are another device's");
  Rewind(0);
  allocator_ = allocator;
  return {};
}

std::vector<const KvBlock*> KvSequence::Blocks() const {
  std::vector<const KvBlock*> blocks;
  const auto add = [&](const KvPage& block) {
    if (block) blocks.push_back(block.get());
  };
  std::ranges::for_each(pages_, add);
  std::ranges::for_each(window_pages_, add);
  add(state_);
  for (const Checkpoint& checkpoint : checkpoints_) {
    if (checkpoint.state != state_) add(checkpoint.state);
  }
  return blocks;
}

size_t KvSequence::bytes() const {
  if (!layout_.needs_checkpoints()) return pages_.size() * layout_.page_bytes;
  size_t bytes = 0;
  for (const KvBlock* block : Blocks()) bytes += block->size;
  return bytes;
}

bool KvSequence::SharesBlockWith(const KvSequence& other) const {
  std::vector<const KvBlock*> mine = Blocks();
  std::ranges::sort(mine);
  return std::ranges::any_of(other.Blocks(), [&](const KvBlock* block) {
    return std::ranges::binary_search(mine, block);
  });
}

size_t KvSequence::BytesToGrow(int count, int step_rows, int checkpoints) const {
  const int first = size() / kPageTokens, end = PagesFor(size() + count);
  const uint64_t window_pages = std::min<uint64_t>(CountUnwritable(window_pages_, first, end),
                                                   layout_.MostWindowPages(checkpoints, step_rows));
  const size_t states = checkpoints + (state_.use_count() == 1 ? 0 : 1);
  return CountUnwritable(pages_, first, end) * layout_.page_bytes +
         window_pages * layout_.window_page_bytes + states * layout_.state_bytes;
}

Status KvSequence::MakeWritable(KvPage& block, size_t bytes) {
  if (block.use_count() == 1) return {};
  HEARTH_ASSIGN(KvPage fresh, pool_->Allocate(bytes, allocator_));
  if (block && allocator_ != nullptr) HEARTH_TRY(allocator_->Copy(block->data, fresh->data, bytes));
  if (block && allocator_ == nullptr) std::memcpy(fresh->data, block->data, bytes);
  block = std::move(fresh);
  return {};
}

Status KvSequence::ReserveFrom(int first_window_page, int count) {
  const int first = size() / kPageTokens, end = PagesFor(size() + count);
  const auto reserve = [&](std::vector<KvPage>& pages, size_t bytes, int from) -> Status {
    for (int index = from; index < end && bytes > 0; ++index) {
      if (index < std::ssize(pages)) {
        HEARTH_TRY(MakeWritable(pages[index], bytes));
        continue;
      }
      HEARTH_ASSIGN(KvPage fresh, pool_->Allocate(bytes, allocator_));
      pages.resize(index);
      pages.push_back(std::move(fresh));
    }
    return {};
  };
  ReleaseBehindWindow();
  HEARTH_TRY(reserve(pages_, layout_.page_bytes, first));
  HEARTH_TRY(reserve(window_pages_, layout_.window_page_bytes, std::max(first, first_window_page)));
  if (layout_.state_bytes > 0) HEARTH_TRY(MakeWritable(state_, layout_.state_bytes));
  // So that Append, which is part of a step, never allocates.
  const size_t capacity = size_t{kPageTokens} * end;
  if (tokens_.capacity() < capacity) tokens_.reserve(2 * capacity);
  return {};
}

Status KvSequence::Reserve(int count) { return ReserveFrom(0, count); }

Status KvSequence::ReserveToRestore(int count) {
  return ReserveFrom(layout_.FirstWindowPage(size() + count), count);
}

std::byte* KvSequence::page(int index, BlockKind kind) const {
  const KvPage& page = (kind == BlockKind::kPage ? pages_ : window_pages_)[index];
  return page ? page->data : nullptr;
}

uint64_t KvSequence::page_id(int index, BlockKind kind) const {
  const KvPage& page = (kind == BlockKind::kPage ? pages_ : window_pages_)[index];
  return page ? page->id : 0;
}

void KvSequence::Append(std::span<const TokenId> tokens) {
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
}

void KvSequence::AbandonReserved() {
  if (layout_.state_bytes > 0) {
    const Checkpoint* last = CheckpointUpTo(size());
    tokens_.resize(last != nullptr ? last->position : 0);
    state_ = last != nullptr ? last->state : nullptr;
  }
  Trim();
}

// A window is kept from the start of its position's page, so that the page boundary stays in reach:
// prefixes are saved and evicted in whole pages.
void KvSequence::ReleaseBehindWindow() {
  const int end =
      std::min<int>(layout_.FirstWindowPage(PageStart(size())), std::ssize(window_pages_));
  for (int index = 0; index < end; ++index) {
    const auto needs = [&](const Checkpoint& checkpoint) {
      return index >= layout_.FirstWindowPage(PageStart(checkpoint.position)) &&
             index < PagesFor(checkpoint.position);
    };
    if (window_pages_[index] && std::ranges::none_of(checkpoints_, needs))
      window_pages_[index] = nullptr;
  }
}

void KvSequence::Trim() {
  if (layout_.page_bytes > 0) pages_.resize(PagesFor(size()));
  if (layout_.window_page_bytes > 0) window_pages_.resize(PagesFor(size()));
  if (size() == 0) state_ = nullptr;
  ReleaseBehindWindow();
}

bool KvSequence::HasWindowAt(int position) const {
  if (layout_.window_page_bytes == 0) return true;
  for (int index = PagesFor(position); index-- > layout_.FirstWindowPage(position);) {
    if (!window_pages_[index]) return false;
  }
  return true;
}

const KvSequence::Checkpoint* KvSequence::CheckpointUpTo(int position) const {
  const auto later = std::ranges::upper_bound(checkpoints_, position, {}, &Checkpoint::position);
  return later == checkpoints_.begin() ? nullptr : &later[-1];
}

int KvSequence::Reach(int count) const {
  if (count >= size()) return size();
  if (layout_.state_bytes > 0) {
    const Checkpoint* checkpoint = CheckpointUpTo(count);
    return checkpoint != nullptr ? checkpoint->position : 0;
  }
  while (count > 0 && !HasWindowAt(count)) count = PageStart(count - 1);
  return std::max(count, 0);
}

int KvSequence::Rewind(int count) {
  const int reached = Reach(count);
  std::erase_if(checkpoints_, [&](const Checkpoint& each) { return each.position > reached; });
  if (reached < size()) state_ = checkpoints_.empty() ? nullptr : checkpoints_.back().state;
  tokens_.resize(reached);
  Trim();
  return reached;
}

void KvSequence::ShrinkTo(size_t most_bytes) {
  const size_t most_per_page = layout_.page_bytes + layout_.window_page_bytes + layout_.state_bytes;
  if (most_bytes == 0) Rewind(0);
  while (size() > 0 && bytes() > most_bytes) {
    const size_t pages = CeilDiv(bytes() - most_bytes, most_per_page);
    Rewind(std::max(0, PagesFor(size()) - static_cast<int>(pages)) * kPageTokens);
  }
}

void KvSequence::AddCheckpoint(int position, Reason reason) {
  if (!layout_.needs_checkpoints() || position <= 0 || Reach(position) != position) return;
  const auto place = std::ranges::lower_bound(checkpoints_, position, {}, &Checkpoint::position);
  if (place != checkpoints_.end() && place->position == position) {
    // A fork outlasts later turns.
    if (reason == Reason::kFork) place->reason = reason;
    return;
  }
  checkpoints_.insert(place, {position, reason, state_});
  if (std::ssize(checkpoints_) <= kMaxCheckpoints) return;
  const auto forks = std::ranges::count(checkpoints_, Reason::kFork, &Checkpoint::reason);
  const Reason common = 2 * forks > std::ssize(checkpoints_) ? Reason::kFork : Reason::kTurnEnd;
  checkpoints_.erase(std::ranges::find(checkpoints_, common, &Checkpoint::reason));
}

int KvSequence::LastTurnEnd() const {
  const auto last = std::ranges::find(checkpoints_.rbegin(), checkpoints_.rend(), Reason::kTurnEnd,
                                      &Checkpoint::reason);
  return last == checkpoints_.rend() ? size() : last->position;
}

void KvSequence::DropEarlierTurnEnds() {
  std::erase_if(checkpoints_, [last = LastTurnEnd()](const Checkpoint& each) {
    return each.reason == Reason::kTurnEnd && each.position < last;
  });
  ReleaseBehindWindow();
}

const std::byte* KvSequence::StateAt(int position) const {
  return (position == size() ? state_ : CheckpointUpTo(position)->state)->data;
}

}  // namespace hearth
