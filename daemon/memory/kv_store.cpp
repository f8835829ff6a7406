#include "daemon/memory/kv_store.h"

#include <algorithm>
#include <tuple>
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

void KvStore::Keep(IdleKv entry) {
  KvSequence& sequence = entry.sequence;
  if (sequence.size() == 0) return;
  sequence.Truncate(sequence.size());  // Releases pages that were reserved and never filled.
  if (!entry.conversation.empty()) Forget(entry.scope.uid, entry.conversation);
  for (auto other = entries_.begin(); other != entries_.end();) {
    const int common =
        other->scope == entry.scope ? other->sequence.CommonPrefix(sequence.tokens()) : 0;
    if (common != sequence.size() && common != other->sequence.size()) {
      ++other;
      continue;
    }
    if (common == sequence.size()) {
      sequence = std::move(other->sequence);
      entry.saved = other->saved;
    }
    if (entry.conversation.empty()) entry.conversation = std::move(other->conversation);
    other = entries_.erase(other);
  }
  entries_.push_front(std::move(entry));
}

void KvStore::Forget(uid_t uid, const std::string& conversation) {
  for (IdleKv& entry : entries_) {
    if (entry.scope.uid != uid || entry.conversation != conversation) continue;
    entry.conversation.clear();
    entry.reused = false;
  }
}

KvStore::Entries::iterator KvStore::Victim(std::optional<uid_t> uid) {
  const auto group = [](const IdleKv& entry) {
    return std::pair(entry.conversation.empty(), entry.scope.uid);
  };
  std::map<std::pair<bool, uid_t>, uint64_t> bytes;
  for (const IdleKv& entry : entries_) bytes[group(entry)] += entry.sequence.bytes();
  const auto rank = [&](const IdleKv& entry) {
    return std::pair(entry.conversation.empty(), bytes[group(entry)]);
  };
  auto victim = entries_.end();
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (uid && entry->scope.uid != *uid) continue;
    if (victim == entries_.end() || rank(*entry) >= rank(*victim)) victim = entry;
  }
  return victim;
}

std::map<uid_t, uint64_t> KvStore::BytesByUser() const {
  std::map<uid_t, uint64_t> bytes;
  for (const IdleKv& entry : entries_) bytes[entry.scope.uid] += entry.sequence.bytes();
  return bytes;
}

}  // namespace hearth
