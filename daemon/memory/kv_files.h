// The folder of saved KV pages: which files it has, whose they are, and which go when room is
// needed. A page is one file, with a hard link "UID-HASH.TAG" for each owner's tag.
//
// Any thread may use it. Only `bytes`, Has and PathOfAny never wait for the disk.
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
  // When a page was last used. It is kept as the file's time, but counts uses and follows no clock.
  using Stamp = std::filesystem::file_time_type;

  // The tag of what came twice outside conversations. A page with no other tag is a cold prefix.
  static constexpr char kPrefixTag[] = "prefix";

  struct Link {
    std::string page;
    std::string tag;
  };

  // Which pages may go to make room. The default is none.
  struct Evictable {
    Stamp used_before = Stamp::min();
    bool conversations = false;
  };

  KvFiles(Path folder, uint64_t quota);

  const Path& folder() const { return folder_; }
  uint64_t quota() const { return quota_; }
  uint64_t bytes() const { return bytes_; }

  // Later than any before, by more than a nanosecond for each page of a sequence.
  Stamp NextStamp();

  bool Has(const std::string& page) const;
  Path PathOf(const Link& link) const { return folder_ / (link.page + '.' + link.tag); }
  std::optional<Path> PathOfAny(const std::string& page) const;

  // Evicts until one more file of that size fits the quota and the disk. False if it cannot.
  bool MakeRoomFor(uint64_t bytes, const Evictable& evictable);
  // Takes note of a file that was written.
  void Add(const Link& link, uint64_t bytes, Stamp used);
  // Marks a page as used, if it is there, and gives one more owner a link to it.
  void Share(const Link& link, Stamp used, const Evictable& evictable);
  // Gives the files the stamps that Share kept in memory. Each such change is a write to the flash.
  void StoreStamps();

  Status Unlink(const Link& link);
  void Remove(const std::string& page);
  // Durable when it returns.
  Status EraseIf(uid_t uid, FunctionRef<bool(const Link&)> is_unwanted);

  // Evicts until the disk has so many bytes free, unless it would not even with no page left.
  void Yield(uint64_t free_bytes);

 private:
  struct File {
    uint64_t bytes = 0;
    Stamp used;
    std::set<std::string> tags;  // Never empty.
  };
  using Files = std::map<std::string, File>;  // By the page's name.
  // One user's cold prefixes, or their conversations.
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
  std::set<std::string> restamped_;  // Pages whose files have an older stamp.
  size_t links_ = 0;
  Stamp last_stamp_ = Stamp::clock::now();
  std::atomic<uint64_t> bytes_ = 0;
};

}  // namespace hearth
