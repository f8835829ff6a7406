#include "daemon/memory/kv_store.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace hearth {

namespace {

void MergeShares(const std::map<KvOwner, KvShare>& from, std::map<KvOwner, KvShare>& into) {
  for (const auto& [owner, other] : from) {
    KvShare& share = into[owner];
    share.tokens = std::max(share.tokens, other.tokens);
    if (other.lasting_tokens < share.lasting_tokens) continue;
    share.lasting_tokens = other.lasting_tokens;
    share.saved = other.saved;
    share.lost_its_end = other.lost_its_end;
  }
}

// Whether `later` is a later turn of the chat that `earlier` holds, or its last turn once more. It
// need not contain the earlier answer, which a template may write differently as history.
bool Supersedes(const KvSequence& later, const KvSequence& earlier) {
  const auto is_in_later = [&](const KvSequence::Checkpoint& own) {
    return own.position == earlier.LastTurnEnd();
  };
  return later.CommonPrefix(earlier.tokens()) >= earlier.LastTurnEnd() &&
         std::ranges::any_of(later.checkpoints(), is_in_later);
}

}  // namespace

bool IdleKv::has_conversation() const {
  return std::ranges::any_of(shares, [](const auto& each) {
    return each.first != kNoConversation && each.second.lasting_tokens > 0;
  });
}

bool IdleKv::wants_saving() const {
  return std::ranges::any_of(shares, [](const auto& each) { return each.second.wants_saving(); });
}

void IdleKv::CutShares(int count) {
  for (auto& [owner, share] : shares) {
    share.tokens = std::min(share.tokens, count);
    share.lasting_tokens = std::min(share.lasting_tokens, count);
  }
}

void IdleKv::ShrinkTo(size_t most_bytes) {
  sequence.ShrinkTo(most_bytes);
  for (auto& [owner, share] : shares) share.lost_its_end |= share.lasting_tokens > sequence.size();
  CutShares(sequence.size());
}

std::pair<KvStore::Entries::iterator, int> KvStore::Closest(const KvScope& scope,
                                                            std::span<const TokenId> tokens) {
  std::pair best(entries_.end(), 0);
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (entry->scope != scope) continue;
    const int reached = entry->sequence.Reach(entry->sequence.CommonPrefix(tokens));
    if (reached > best.second) best = {entry, reached};
  }
  return best;
}

std::optional<KvSequence> KvStore::Fork(const KvScope& scope, std::span<const TokenId> prompt) {
  const auto [best, common] = Closest(scope, prompt);
  if (common == 0) return std::nullopt;
  entries_.splice(entries_.begin(), entries_, best);
  // The chat goes on, and its new turn will take a checkpoint and a live state of its own.
  if (common >= best->sequence.LastTurnEnd()) best->sequence.DropEarlierTurnEnds();
  KvSequence fork = best->sequence;
  fork.Rewind(common);
  return fork;
}

int KvStore::ForkPoint(const KvScope& scope, std::span<const TokenId> prompt) const {
  // Copying a state takes about as long as computing this many tokens.
  constexpr int kFewestSparedTokens = 16;
  int fork = 0, covered = 0;
  for (const IdleKv& entry : entries_) {
    const KvSequence& sequence = entry.sequence;
    if (entry.scope != scope || !sequence.layout().needs_checkpoints()) continue;
    const int common = sequence.CommonPrefix(prompt.first(prompt.size() - 1));
    if (common < sequence.LastTurnEnd()) fork = std::max(fork, common);
    for (const KvSequence::Checkpoint& checkpoint : sequence.checkpoints()) {
      if (checkpoint.position <= common) covered = std::max(covered, checkpoint.position);
    }
  }
  return fork - covered >= kFewestSparedTokens ? fork : 0;
}

int KvStore::RepeatedTokens(const KvScope& scope, std::span<const TokenId> prompt) const {
  int longest = 0;
  for (const IdleKv& entry : entries_) {
    const auto share = entry.shares.find(kNoConversation);
    if (entry.scope != scope || share == entry.shares.end()) continue;
    longest =
        std::max(longest, std::min(share->second.tokens, entry.sequence.CommonPrefix(prompt)));
  }
  return longest;
}

void KvStore::Keep(IdleKv entry) {
  KvSequence& sequence = entry.sequence;
  if (sequence.size() == 0) return;
  entry.Rewind(sequence.size());  // Releases pages that were reserved and never filled.
  for (IdleKv& other : entries_) {
    if (other.scope.uid != entry.scope.uid) continue;
    for (const auto& [owner, share] : entry.shares) {
      const auto earlier = other.shares.find(owner);
      if (owner != kNoConversation && share.lasting_tokens > 0 && earlier != other.shares.end())
        earlier->second.lasting_tokens = 0;
    }
  }
  for (auto other = entries_.begin(); other != entries_.end();) {
    const int common =
        other->scope == entry.scope ? other->sequence.CommonPrefix(sequence.tokens()) : 0;
    // A conversation's latest turn must stay in reach.
    const bool replaces =
        common == other->sequence.size()
            ? !other->has_conversation() || sequence.Reach(common) == common
            : common > 0 && !other->has_conversation() && Supersedes(sequence, other->sequence);
    const bool is_contained = common == sequence.size() && !sequence.layout().needs_checkpoints();
    if (!replaces && !is_contained) {
      ++other;
      continue;
    }
    if (is_contained) {
      sequence = std::move(other->sequence);
    } else {
      other->CutShares(common);
    }
    MergeShares(other->shares, entry.shares);
    other = entries_.erase(other);
  }
  entries_.push_front(std::move(entry));
}

void KvStore::Retain(const KvScope& scope, const KvOwner& conversation,
                     std::span<const TokenId> tokens) {
  const auto [best, common] = Closest(scope, tokens);
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (entry->scope.uid != scope.uid) continue;
    entry->shares.erase(conversation);
    if (entry == best) entry->shares[conversation] = {common, common};
    int longest = 0;
    for (const auto& [owner, share] : entry->shares) longest = std::max(longest, share.tokens);
    entry->Rewind(longest);
  }
  entries_.remove_if([](const IdleKv& entry) { return entry.sequence.size() == 0; });
}

KvStore::Entries::iterator KvStore::Victim(std::optional<uid_t> uid) {
  const auto group = [](const IdleKv& entry) {
    return std::pair(!entry.has_conversation(), entry.scope.uid);
  };
  std::map<std::pair<bool, uid_t>, uint64_t> bytes;
  for (const IdleKv& entry : entries_) bytes[group(entry)] += entry.sequence.bytes();
  const auto rank = [&](const IdleKv& entry) {
    return std::pair(!entry.has_conversation(), bytes[group(entry)]);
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
