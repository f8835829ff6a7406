// The KV of finished requests, kept for later ones that start with the same tokens.
// Belongs to the scheduler's thread.
#pragma once

#include <sys/types.h>

#include <list>
#include <optional>
#include <span>
#include <string>

#include "engine/cache/kv_sequence.h"

namespace hearth {

// KV is shared only within one scope. The KV type and the kernel set are the same for the whole
// life of the process, so they need no place here.
struct KvScope {
  uid_t uid = 0;
  std::string package_hash;

  bool operator==(const KvScope&) const = default;
};

class KvStore {
 public:
  // Bounds the time of a lookup, which looks at every sequence.
  static constexpr size_t kMaxSequences = 256;

  // A fork of the longest prefix of `prompt` that is held, if any is.
  std::optional<KvSequence> Fork(const KvScope& scope, std::span<const TokenId> prompt);

  // Of two sequences where one starts with the other, only the longer is kept.
  void Keep(const KvScope& scope, KvSequence sequence);

  // Lets go of the sequence that was used longest ago. False if there is none. Its pages return to
  // the pool unless a fork shares them.
  bool EvictOne();

  void DropPackage(const std::string& package_hash);

  size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    KvScope scope;
    KvSequence sequence;
  };

  std::list<Entry> entries_;  // The most recently used comes first.
};

}  // namespace hearth
