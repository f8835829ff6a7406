// The prefix cache: idle KV, kept for later requests whose prompts start with the same tokens.
// Belongs to the scheduler thread.
#pragma once

#include <chrono>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "daemon/memory/kv_scope.h"
#include "engine/state/kv_sequence.h"
#include "engine/state/page_slots.h"

namespace hearth {

// One owner's part of a cached sequence. Both counts are lengths of a prefix of the sequence.
struct KvShare {
  int tokens = 0;  // The tokens that came from this owner's requests.
  // The tokens whose KV may be written to disk: a conversation up to its latest turn, or a prefix
  // that was sent twice outside any conversation.
  int lasting_tokens = 0;
  bool saved = false;
  bool lost_its_end = false;  // To eviction. The disk may then have more than this.

  bool wants_saving() const { return lasting_tokens > 0 && !saved; }
};

struct IdleKv {
  KvScope scope;
  KvSequence sequence;
  std::map<KvOwner, KvShare> shares;  // The longest share covers the whole sequence.
  std::shared_ptr<const PageSlots> slots;
  std::chrono::steady_clock::time_point since = std::chrono::steady_clock::now();

  // Whether the entry holds a conversation's latest turn. If not, it is a cold prefix.
  bool has_conversation() const;
  bool wants_saving() const;
  // These rewind the sequence, and cut each share to what is left.
  void Rewind(int count) { CutShares(sequence.Rewind(count)); }
  void ShrinkTo(size_t most_bytes);
  void CutShares(int count);
};

class KvStore {
 public:
  using Entries = std::list<IdleKv>;

  // Returns a copy-on-write fork of the longest cached prefix of `prompt` that a sequence can go on
  // from, or nothing on a cache miss.
  std::optional<KvSequence> Fork(const KvScope& scope, std::span<const TokenId> prompt);

  // Returns the position at which `prompt` parts from an earlier prompt, if a checkpoint there
  // would spare a third one some work. Otherwise returns 0.
  int ForkPoint(const KvScope& scope, std::span<const TokenId> prompt) const;

  // Returns the length of the longest prefix that `prompt` shares with an earlier request that was
  // outside any conversation.
  int RepeatedTokens(const KvScope& scope, std::span<const TokenId> prompt) const;

  // Adds the entry to the cache. If one sequence makes another needless, only that one is kept.
  // When a conversation's entry has lasting tokens, its earlier entries become cold prefixes.
  void Keep(IdleKv entry);

  // Erases all of the conversation's KV, on every package, except the longest cached prefix of
  // `tokens`. KV that another owner shares stays in the cache for that owner.
  void Retain(const KvScope& scope, const KvOwner& conversation, std::span<const TokenId> tokens);

  // Returns the entry to evict next, among all entries or those of `uid`, or end() if there is
  // none. Cold prefixes go before conversations. Within either kind, the victim is the least
  // recently used entry of the user who holds the most bytes of that kind.
  Entries::iterator Victim(std::optional<uid_t> uid = std::nullopt);

  // A page that two entries share is counted twice.
  std::map<uid_t, uint64_t> BytesByUser() const;

  // Most recently used first. Erasing an entry frees its pages, unless a fork shares them.
  Entries& entries() { return entries_; }

 private:
  // Returns the entry that can go on from the longest prefix of `tokens`, and the length of that
  // prefix. Returns end() if no entry can.
  std::pair<Entries::iterator, int> Closest(const KvScope& scope, std::span<const TokenId> tokens);

  Entries entries_;
};

}  // namespace hearth
