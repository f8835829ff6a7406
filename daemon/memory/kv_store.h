// The KV that no request holds, kept for later ones that start with the same tokens.
// Belongs to the scheduler's thread.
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

// What one owner has of a sequence. Both counts are from the sequence's start.
struct KvShare {
  int tokens = 0;  // That came from this owner's requests.
  // That may be written to disk: a conversation's latest turn, or what came twice outside one.
  int lasting_tokens = 0;
  bool saved = false;

  bool wants_saving() const { return lasting_tokens > 0 && !saved; }
};

struct IdleKv {
  KvScope scope;
  KvSequence sequence;
  std::map<KvOwner, KvShare> shares;  // The longest covers the sequence.
  std::shared_ptr<const PageSlots> slots;
  std::chrono::steady_clock::time_point since = std::chrono::steady_clock::now();

  // Whether it has a conversation's latest turn. Any other is a cold prefix.
  bool has_conversation() const;
  bool wants_saving() const;
  // Keeps the first `count` tokens, of the sequence and of each share.
  void Truncate(int count);
};

class KvStore {
 public:
  using Entries = std::list<IdleKv>;

  // A fork of the longest prefix of `prompt` that is held, if any is.
  std::optional<KvSequence> Fork(const KvScope& scope, std::span<const TokenId> prompt);

  // How many of the prompt's first tokens an earlier request outside any conversation had too.
  int RepeatedTokens(const KvScope& scope, std::span<const TokenId> prompt) const;

  // Of two sequences where one starts with the other, only the longer is kept. A conversation's
  // earlier sequences, once a later one lasts, become cold prefixes.
  void Keep(IdleKv entry);

  // Leaves the conversation the longest prefix of `tokens` that is held, and nothing else on any
  // package. What no other owner has is dropped.
  void Retain(const KvScope& scope, const KvOwner& conversation, std::span<const TokenId> tokens);

  // The next to go, of anyone's or of one user's: a cold prefix before a conversation, of the user
  // who has the most of that kind, the one that was used longest ago. The end if there is none.
  Entries::iterator Victim(std::optional<uid_t> uid = std::nullopt);

  // Pages that two entries share count for each.
  std::map<uid_t, uint64_t> BytesByUser() const;

  // The most recently used comes first. Pages return to the pool unless a fork shares them.
  Entries& entries() { return entries_; }

 private:
  // With the length of the common prefix. The end if that is 0 for all.
  std::pair<Entries::iterator, int> Closest(const KvScope& scope, std::span<const TokenId> tokens);

  Entries entries_;
};

}  // namespace hearth
