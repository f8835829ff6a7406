// KV pages on disk, a file for each. A page's name is its user's uid and a hash of all that decides
// its contents, so a page that is there is never written again. Each owner of a page has a hard
// link to the file, so forks share their pages, and a page goes with its last owner.
//
// A file ends with a checksum of the page's name and contents. Only erasing is synced: what a crash
// tears is found by that checksum.
//
// Any thread may use it, but only one at a time may save or erase. Only Find and `bytes` never wait
// for the disk.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "daemon/memory/kv_store.h"
#include "engine/base/file.h"
#include "engine/base/function_ref.h"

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

  // Writes the lasting tokens of each share that wants saving, and no byte of any other token, for
  // as long as `goes_on` holds. With `may_evict`, the pages that were used longest ago make room.
  void Save(const IdleKv& entry, bool may_evict, const std::function<bool()>& goes_on);

  // Leaves the conversation the pages that hold a prefix of `tokens`, and no others on any package.
  Status Retain(const KvScope& scope, const KvOwner& conversation, std::span<const TokenId> tokens);
  Status EraseUser(uid_t uid);

  uint64_t quota() const { return quota_; }
  uint64_t bytes() const { return bytes_; }
  uint64_t pages_moved() const { return pages_moved_; }

 private:
  using Time = std::filesystem::file_time_type;
  // A file's name is "PAGE.TAG", where the tag stands for an owner.
  struct Link {
    std::string page;
    std::string tag;

    static Link Of(const Path& file);
  };
  struct File {
    uint64_t bytes = 0;
    Time used;
    std::set<std::string> tags;  // Never empty.
  };

  std::string FirstName(const KvScope& scope) const;
  Path PathOf(const Link& link) const { return folder_ / (link.page + '.' + link.tag); }
  std::set<std::string> TagsOf(const std::string& name) const;
  bool Has(const std::string& name) const;
  void Add(const Link& link, uint64_t bytes, Time used);
  Status Unlink(const Link& link);
  void Remove(const std::string& name);
  Status EraseIf(uid_t uid, FunctionRef<bool(const Link&)> is_unwanted);
  bool MakeRoom(uint64_t bytes, size_t links, Time used_before);
  void Share(const Link& link, Time used, Time evicts_before);
  Status Write(const Link& link, const IdleKv& entry, int index, int length) const;
  void SaveShare(const IdleKv& entry, const std::string& tag, int length, bool may_evict,
                 const std::function<bool()>& goes_on);

  const Path folder_;
  const uint64_t quota_;
  const std::string numerics_;
  mutable std::mutex mutex_;
  std::map<std::string, File> files_;  // By the page's name.
  size_t links_ = 0;
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<uint64_t> pages_moved_ = 0;
};

}  // namespace hearth
