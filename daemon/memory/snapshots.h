// KV pages on disk, a file for each. A page's name is its user's uid and a hash of all that decides
// its contents, so a page that is there is never written again. Each owner of a page has a hard
// link to the file, so forks share their pages, and a page goes with its last owner.
//
// A file ends with a checksum of the page's name and contents. Only erasing is synced: what a crash
// tears is found by that checksum.
//
// Any thread may use it, but only one at a time may save or erase. Only Find and the counters
// never wait for the disk.
#pragma once

#include <atomic>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "daemon/memory/kv_files.h"
#include "daemon/memory/kv_loan.h"
#include "daemon/memory/write_budget.h"

namespace hearth {

class Snapshots {
 public:
  struct Page {
    std::string name;
    int end;  // How many tokens it and the pages before it hold.
  };

  struct Limits {
    uint64_t quota;  // 0 keeps nothing.
    uint64_t daily_writes;
  };

  // `numerics` names all else that decides a page's bits.
  Snapshots(const Path& state_dir, const Limits& limits, std::string numerics);

  // The pages from `first` on that hold a prefix of `tokens`, as far as they go without a gap.
  std::vector<Page> Find(const KvScope& scope, std::span<const TokenId> tokens, int first) const;

  // False if the file is missing or damaged. It is then forgotten.
  bool Read(const std::string& name, std::span<std::byte> page);

  // Writes the lasting tokens of each share that wants saving, and no byte of any other token, for
  // as long as `goes_on` holds. With `may_evict`, pages that were used earlier make room.
  void Save(const KvLoan& kv, bool may_evict, const std::function<bool()>& goes_on);

  // Leaves the conversation the pages that hold a prefix of `tokens`, and no others on any package.
  Status Retain(const KvScope& scope, const KvOwner& conversation, std::span<const TokenId> tokens);
  Status EraseUser(uid_t uid);

  // From any thread: evicts until the disk has so many bytes free, if that can be.
  void Yield(uint64_t free_bytes) { files_.Yield(free_bytes); }

  // Writes what was not worth a write of its own.
  void StoreAtStop();

  uint64_t quota() const { return files_.quota(); }
  uint64_t bytes() const { return files_.bytes(); }
  uint64_t written_bytes() const { return budget_.spent_bytes(); }
  uint64_t pages_moved() const { return pages_moved_; }

 private:
  std::string FirstName(const KvScope& scope) const;
  Status Write(const KvFiles::Link& link, Bytes page) const;
  Status SaveShare(const KvLoan& kv, const KvOwner& owner, int length, bool may_evict,
                   const std::function<bool()>& goes_on);

  const std::string numerics_;
  KvFiles files_;
  WriteBudget budget_;
  std::chrono::steady_clock::time_point quiet_until_;  // The log is on the flash too.
  std::atomic<uint64_t> pages_moved_ = 0;
};

}  // namespace hearth
