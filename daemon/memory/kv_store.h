// The KV that no request holds, kept for later ones that start with the same tokens.
// Belongs to the scheduler's thread.
#pragma once

#include <chrono>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "daemon/memory/kv_scope.h"
#include "engine/cache/kv_sequence.h"

namespace hearth {

struct IdleKv {
  KvScope scope;
  KvSequence sequence;
  std::string conversation;  // Whose latest turn it is. Empty for a cold prefix.
  bool reused = false;       // Whether it grew from an earlier request's, as a chat's does.
  bool saved = false;
  std::chrono::steady_clock::time_point since = std::chrono::steady_clock::now();

  // Flash wears out, so a prompt that came only once is not written before the daemon stops.
  bool wants_saving() const { return !saved && (reused || !conversation.empty()); }
};

class KvStore {
 public:
  using Entries = std::list<IdleKv>;

  // A fork of the longest prefix of `prompt` that is held, if any is.
  std::optional<KvSequence> Fork(const KvScope& scope, std::span<const TokenId> prompt);

  // Of two sequences where one starts with the other, only the longer is kept.
  void Keep(IdleKv entry);

  // Makes a cold prefix of the conversation's KV.
  void Forget(uid_t uid, const std::string& conversation);

  // The next to go, of anyone's or of one user's: a cold prefix before a conversation, of the user
  // who has the most of that kind, the one that was used longest ago. The end if there is none.
  Entries::iterator Victim(std::optional<uid_t> uid = std::nullopt);

  // Pages that two entries share count for each.
  std::map<uid_t, uint64_t> BytesByUser() const;

  // The most recently used comes first. Pages return to the pool unless a fork shares them.
  Entries& entries() { return entries_; }

 private:
  Entries entries_;
};

}  // namespace hearth
