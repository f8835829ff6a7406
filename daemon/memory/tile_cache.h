// The rows of the tiles that were encoded last. KV serves only a prompt with the same start, and
// this spares the vision encoder when the same picture follows other text. It belongs to the
// scheduler's thread.
#pragma once

#include <algorithm>
#include <list>

#include "daemon/memory/kv_scope.h"
#include "engine/tasks/generate/prompt_span.h"

namespace hearth {

class TileCache {
 public:
  explicit TileCache(uint64_t most_bytes) : most_bytes_(most_bytes) {}

  // Null if there are none.
  SharedRows Find(const KvScope& scope, const ContentHash& hash) {
    const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
      return entry.hash == hash && entry.uid == scope.uid && entry.package == scope.package &&
             entry.device == scope.device;
    });
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return found->rows;
  }

  void Add(const KvScope& scope, const ContentHash& hash, SharedRows rows) {
    entries_.push_front({scope.uid, scope.package, scope.device, hash, std::move(rows)});
    uint64_t bytes = 0;
    const auto is_past_limit = [&](const Entry& entry) {
      return (bytes += kEntryBytes + entry.rows->size() * sizeof(float)) > most_bytes_;
    };
    entries_.erase(std::ranges::find_if(entries_, is_past_limit), entries_.end());
  }

  void EraseUser(uid_t uid) {
    entries_.remove_if([&](const Entry& entry) { return entry.uid == uid; });
  }
  void Clear() { entries_.clear(); }

 private:
  // Charged for each entry, which also bounds the length of the list.
  static constexpr uint64_t kEntryBytes = 8 << 10;

  struct Entry {
    uid_t uid;
    std::string package;
    std::string device;
    ContentHash hash;
    SharedRows rows;
  };

  const uint64_t most_bytes_;
  std::list<Entry> entries_;  // The most recently used comes first.
};

}  // namespace hearth
