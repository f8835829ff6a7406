#include "daemon/scheduler/kv_store.h"

#include <utility>

namespace hearth {

std::optional<KvSequence> KvStore::Fork(const KvScope& scope, std::span<const TokenId> prompt) {
  auto best = entries_.end();
  int longest = 0;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    const int common = entry->scope == scope ? entry->sequence.CommonPrefix(prompt) : 0;
    if (common > longest) {
      longest = common;
      best = entry;
    }
  }
  if (longest == 0) return std::nullopt;
  entries_.splice(entries_.begin(), entries_, best);
  KvSequence fork = best->sequence;
  fork.Truncate(longest);
  return fork;
}

void KvStore::Keep(const KvScope& scope, KvSequence sequence) {
  if (sequence.size() == 0) return;
  sequence.Truncate(sequence.size());  // Releases pages that were reserved and never filled.
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const int common = entry->scope == scope ? entry->sequence.CommonPrefix(sequence.tokens()) : 0;
    if (common == sequence.size()) return entries_.splice(entries_.begin(), entries_, entry);
    entry = common == entry->sequence.size() ? entries_.erase(entry) : std::next(entry);
  }
  entries_.push_front({scope, std::move(sequence)});
  if (entries_.size() > kMaxSequences) EvictOne();
}

bool KvStore::EvictOne() {
  if (entries_.empty()) return false;
  entries_.pop_back();
  return true;
}

void KvStore::DropPackage(const std::string& package_hash) {
  entries_.remove_if([&](const Entry& entry) { return entry.scope.package_hash == package_hash; });
}

}  // namespace hearth
