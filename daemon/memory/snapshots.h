// Saved KV: the pages and states of sequences on disk, one file each. The name of a file determines
// its contents (saved_blocks.h), so an existing one is never written again. Each owner of a page
// has a hard link to the file, so forks share their pages, and a page is deleted with its last
// owner.
//
// Each file ends with a checksum of the page's name and contents. Writes are not synced, because
// the checksum detects a page that a crash has torn. Erasing is synced.
//
// Any thread may use this class, but only one at a time may save or erase. All functions except
// Find, FindCheckpoint and the counters may wait for the disk.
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
  struct Limits {
    uint64_t quota;  // 0 saves nothing.
    uint64_t daily_writes;
  };

  // `numerics` identifies everything apart from the package and the tokens that determines a page's
  // contents, such as the KV type and the kernel set.
  Snapshots(const Path& state_dir, const Limits& limits, std::string numerics);

  // Returns the consecutive saved pages, from page number `first` on, that match `tokens`.
  std::vector<SavedBlock> Find(const KvScope& scope, std::span<const TokenId> tokens,
                               int first) const;

  // For a layout that needs checkpoints: finds the latest saved one that is past `known` tokens and
  // before the last of `tokens`. Returns the blocks that a sequence of `known` tokens lacks for it.
  std::vector<SavedBlock> FindCheckpoint(const KvScope& scope, std::span<const TokenId> tokens,
                                         const SequenceLayout& layout, int known) const;

  // Returns false if the file is missing or damaged, and then removes the page.
  bool Read(const std::string& name, std::span<std::byte> page);

  // Writes the KV of the lasting tokens of each share that wants saving, and no byte of any other
  // token's KV. Stops early when `goes_on` returns false. With `may_evict`, it evicts less recently
  // used pages to make room.
  void Save(const KvLoan& kv, bool may_evict, const std::function<bool()>& goes_on);

  // Erases all of the conversation's saved KV, on every package, except the pages that hold a
  // prefix of `tokens` in one of `scopes`, which are of one user.
  Status Retain(std::span<const KvScope> scopes, const KvOwner& conversation,
                std::span<const TokenId> tokens);
  Status EraseUser(uid_t uid);

  // Evicts until the disk has `free_bytes` free, if eviction can achieve that. Any thread may call
  // it.
  void EvictUntilFree(uint64_t free_bytes) { files_.EvictUntilFree(free_bytes); }

  // Writes the deferred bookkeeping: the pages' stamps and the write budget.
  void StoreAtStop();

  uint64_t quota() const { return files_.quota(); }
  uint64_t bytes() const { return files_.bytes(); }
  uint64_t written_bytes() const { return budget_.spent_bytes(); }
  uint64_t pages_moved() const { return pages_moved_; }

 private:
  BlockNames NamesOf(const KvScope& scope, std::span<const TokenId> tokens) const;
  // Returns false, and leaves no file, if the pages are taken back meanwhile. `buffer` holds a
  // page.
  Result<bool> Write(const KvFiles::Link& link, const KvLoan& kv, const SavedBlock& block,
                     std::span<std::byte> buffer) const;
  Status SaveShare(const KvLoan& kv, const KvOwner& owner, const KvShare& share, bool may_evict,
                   const std::function<bool()>& goes_on);

  void UnlinkShorterVersions(const BlockNames& names, const SavedBlock& page,
                             const std::string& tag);

  const std::string numerics_;
  KvFiles files_;
  WriteBudget budget_;
  // Limits warnings, since the log wears the flash too.
  std::chrono::steady_clock::time_point quiet_until_;
  std::atomic<uint64_t> pages_moved_ = 0;
};

}  // namespace hearth
