// An index of the folder of saved KV pages: which files exist, who owns them, and which to evict
// when room is needed. Each page is one file, with one hard link "UID-HASH.TAG" for each owner. An
// owner's tag is a hash of a conversation's label, or kPrefixTag.
//
// Any thread may use it. All functions except `bytes`, Has, PagesOf and PathOfAny may wait for the
// disk.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "engine/base/file.h"
#include "engine/base/function_ref.h"

namespace hearth {

class KvFiles {
 public:
  // A logical time that orders pages by their last use. It is stored as the file's modification
  // time, but it advances with each use and not with the clock.
  using Stamp = std::filesystem::file_time_type;

  // The tag for a prompt prefix that was sent twice outside any conversation. A page that has no
  // other tag is a cold prefix.
  static constexpr char kPrefixTag[] = "prefix";

  struct Link {
    std::string page;
    std::string tag;
  };

  // Which pages may be evicted to make room. The default is none.
  struct Evictable {
    Stamp used_before = Stamp::min();
    bool conversations = false;
  };

  KvFiles(Path folder, uint64_t quota);

  const Path& folder() const { return folder_; }
  uint64_t quota() const { return quota_; }
  uint64_t bytes() const { return bytes_; }

  // Returns a stamp later than every earlier stamp. The gap leaves room for the pages of a sequence
  // to differ by a nanosecond each.
  Stamp NextStamp();

  bool Has(const std::string& page) const;
  std::set<std::string> PagesOf(uid_t uid, const std::string& tag) const;
  Path PathOf(const Link& link) const { return folder_ / (link.page + '.' + link.tag); }
  std::optional<Path> PathOfAny(const std::string& page) const;

  // Evicts until one more file of that size fits the quota and the disk. Returns false if it
  // cannot.
  bool MakeRoomFor(uint64_t bytes, const Evictable& evictable);
  // Adds a file that was just written to the index.
  void Add(const Link& link, uint64_t bytes, Stamp used);
  // If the page exists, marks it as used and creates `link`, so that the page has one more owner.
  void Share(const Link& link, Stamp used, const Evictable& evictable);
  // Writes the stamps that Share changed to the files. Share only changes them in memory, because
  // each one costs a write to the flash.
  void StoreStamps();

  Status Unlink(const Link& link);
  void Remove(const std::string& page);
  // Deletes those of the user's links that are unwanted. The deletion is durable on return.
  Status EraseIf(uid_t uid, FunctionRef<bool(const Link&)> is_unwanted);

  // Evicts until the disk has `free_bytes` free. Evicts nothing if all pages would not be enough.
  void EvictUntilFree(uint64_t free_bytes);

 private:
  struct File {
    uint64_t bytes = 0;
    Stamp used;
    std::set<std::string> tags;  // Never empty.
  };
  using Files = std::map<std::string, File>;  // By the page's name.
  // A unit of eviction: the pages of one user's cold prefixes, or of one user's conversations.
  struct Group {
    uint64_t bytes = 0;
    std::set<std::pair<Stamp, const std::string*>> pages;
  };
  using GroupKey = std::pair<bool /*conversations*/, std::string /*uid*/>;

  void Change(const std::string& page, FunctionRef<void(File&)> change);
  std::set<std::string> TagsOf(const std::string& page) const;
  bool EvictOne(const Evictable& evictable);
  bool MakeRoomInQuota(uint64_t bytes, size_t links, const Evictable& evictable);

  const Path folder_;
  const uint64_t quota_;
  mutable std::mutex mutex_;
  Files files_;
  std::map<GroupKey, Group> groups_;
  std::set<std::string> restamped_;  // Pages whose stamps StoreStamps has yet to write.
  size_t links_ = 0;
  Stamp last_stamp_ = Stamp::clock::now();
  std::atomic<uint64_t> bytes_ = 0;
};

}  // namespace hearth
