// KV pages on disk, a file for each. A page's name is its owner's uid and a hash of all that
// decides its contents, so a page that is there is never written again, and forks share theirs.
// A file ends with a checksum of its name and contents. Nothing is synced: what a crash tears is
// found by that checksum.
//
// Any thread may use it. Only Find and `bytes` never wait for the disk.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "daemon/memory/kv_scope.h"
#include "engine/base/file.h"
#include "engine/cache/kv_sequence.h"

namespace hearth {

class Snapshots {
 public:
  struct Page {
    std::string name;
    int end;  // How many tokens it and the pages before it hold.
  };

  // `numerics` names all else that decides a page's bits. A `quota` of 0 keeps nothing.
  Snapshots(Path folder, uint64_t quota, std::string numerics);

  // The pages from `first` on that hold a prefix of `tokens`, as far as they go without a gap.
  std::vector<Page> Find(const KvScope& scope, std::span<const TokenId> tokens, int first) const;

  // False if the file is missing or damaged. It is then forgotten.
  bool Read(const std::string& name, std::span<std::byte> page);

  // Writes the pages that are not there, for as long as `goes_on` holds. With `may_evict`, those
  // that were used longest ago make room. One thread at a time may call it.
  void Save(const KvScope& scope, const KvSequence& sequence, bool may_evict,
            const std::function<bool()>& goes_on);

  uint64_t quota() const { return quota_; }
  uint64_t bytes() const { return bytes_; }
  uint64_t pages_moved() const { return pages_moved_; }

 private:
  using Time = std::filesystem::file_time_type;
  struct File {
    uint64_t bytes;
    Time used;
  };

  std::string FirstName(const KvScope& scope) const;
  bool Has(const std::string& name) const;
  void Add(const std::string& name, File file);
  void Remove(const std::string& name);
  bool MakeRoom(uint64_t bytes, size_t files, Time used_before);
  Status Write(const std::string& name, Bytes page) const;

  const Path folder_;
  const uint64_t quota_;
  const std::string numerics_;
  mutable std::mutex mutex_;
  std::map<std::string, File> files_;
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<uint64_t> pages_moved_ = 0;
};

}  // namespace hearth
