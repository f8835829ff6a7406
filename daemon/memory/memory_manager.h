// All that the memory budget counts: loaded models, KV pages and tensors. What no job claims is
// evicted as room is needed: cold prefixes, then conversations, then models.
//
// Belongs to the scheduler's thread, but for budget, tensors, pages_moved, YieldDisk, pages and
// EmptyCache.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>

#include "daemon/base/ledger.h"
#include "daemon/base/mailbox.h"
#include "daemon/base/workers.h"
#include "daemon/config/config.h"
#include "daemon/memory/budget.h"
#include "daemon/memory/heap_reserve.h"
#include "daemon/memory/kv_store.h"
#include "daemon/memory/snapshots.h"
#include "daemon/registry/model_cache.h"
#include "engine/tasks/generate/batcher.h"

namespace hearth {

// Of the jobs that hold memory, and of the pins.
struct Claims {
  std::set<const Model*> models;
  uint64_t new_bytes = 0;
  std::map<uid_t, uint64_t> kv_bytes;  // Held and new.
  bool interactive = false;            // Whether one that needs memory may not wait for a write.
};

class MemoryManager {
 public:
  // What it takes to step one model.
  struct Runner {
    explicit Runner(std::unique_ptr<Decoder> created)
        : decoder(std::move(created)), batcher(*decoder) {}

    std::unique_ptr<Decoder> decoder;
    Batcher batcher;
    int prompt_rows = 0;  // That are known to fit a short step.
    bool favours_short = false;
  };

  MemoryManager(const Config& config, ThreadPool& threads, Mailbox& mailbox, const Ledger& ledger);

  const Budget& budget() const { return budget_; }
  const TensorMemory& tensors() const { return budget_.options.memory; }
  uint64_t pages_moved() const { return snapshots_.pages_moved(); }
  void YieldDisk(uint64_t free_bytes) { snapshots_.Yield(free_bytes); }
  PagePool& pages() { return pages_; }
  KvSequence EmptyCache(const Model& model) { return {pages_, budget_.PageBytes(model)}; }

  // Looks at the ledger and the pins. `with_heap`, it also reads how much of the process's private
  // memory is none of the things that are counted.
  void Measure(bool with_heap);
  // What the budget leaves for models, KV and tensors.
  uint64_t Capacity() const { return SaturatingSub(budget_.total_bytes, overhead_bytes_); }
  std::set<const Model*> pinned() const;

  // False while that waits for the disk. The mailbox hears when to try again.
  bool MakeRoom(Claims claims);
  // For the last claims and some more, where nothing can wait for the disk.
  void ClearAtOnce(uint64_t more_bytes);

  // The model must be among the claims.
  Status Load(const std::shared_ptr<const ServedModel>& served, bool generates);
  Runner& RunnerOf(const Model& model) { return *Find(&model)->runner; }

  std::optional<KvSequence> Fork(const KvScope& scope, std::span<const TokenId> tokens) {
    return idle_.Fork(scope, tokens);
  }
  int RepeatedTokens(const KvScope& scope, std::span<const TokenId> prompt) const {
    return idle_.RepeatedTokens(scope, prompt);
  }
  // `sequence` is the model's, and has only tokens of `owner`.
  void Keep(const KvScope& scope, const Model& model, KvSequence sequence, const KvOwner& owner,
            int lasting_tokens);

  // These erase KV in memory at once, and then on disk. `done` is
  // called through the mailbox. A conversation retains what holds a prefix of `tokens`.
  using Erased = std::function<void(Status)>;
  void Retain(const KvScope& scope, const KvOwner& conversation, std::vector<TokenId> tokens,
              Erased done);
  void EraseUser(uid_t uid, Erased done);

  // False if the disk has no more of `tokens` than `cache`. Otherwise it extends `cache`, and
  // `done` is called through the mailbox. All the arguments must last until then.
  bool Restore(const KvScope& scope, std::span<const TokenId> tokens, KvSequence& cache,
               const Call& call, std::function<void()> done);

  // Runs `read` on a reader's thread, and then `done` through the mailbox.
  void Read(const Flow& flow, std::function<void()> read, std::function<void()> done);

  // Drops retired models, and saves KV that has been idle for long enough. NextSave says when.
  void DoHousekeeping();
  std::optional<Clock::time_point> NextSave();

  // Returns to the system what the heap and the tensors keep of freed memory.
  void GiveBackSpare() const;

  // Evicts all of the first kind that there is anything of.
  void Shrink();

  void Describe(ipc::DaemonStatus& status);

  // For stopping, in this order.
  void StopTransfers();
  void SaveAll();

 private:
  struct Resident {
    std::shared_ptr<const ServedModel> served;
    std::unique_ptr<Runner> runner;  // Null until it generates.
  };
  enum class Eviction { kDone, kWaits, kNothingLeft };

  std::list<Resident>::iterator Find(const Model* model);
  uint64_t Shortfall(uint64_t more_bytes);
  bool EnforceUserLimits();
  bool Clear(uint64_t more_bytes);
  Eviction EvictKv(std::optional<uid_t> uid, uint64_t wanted_bytes);
  bool EvictAfterFailedAllocation();
  Eviction EvictModel(std::string_view why);
  void Unload(std::list<Resident>::iterator resident, std::string_view why);
  bool WantsSaving(const IdleKv& entry) const {
    return snapshots_.quota() > 0 && entry.wants_saving();
  }
  void StartSaving(IdleKv& entry);
  void CutSaveShort();

  HeapReserve heap_reserve_;
  const Budget budget_;
  const std::chrono::seconds save_after_;
  ThreadPool& threads_;
  Mailbox& mailbox_;
  const Ledger& ledger_;
  PagePool pages_;  // Before all that holds pages.
  KvStore idle_;
  std::list<Resident> models_;  // The most recently used comes first.
  Claims claims_;
  // By package, for as long as any of its KV is idle.
  std::map<std::string, std::weak_ptr<const PageSlots>> slots_;
  Pins::Models pins_;  // As of the last Measure.
  uint64_t heap_bytes_ = 0;
  uint64_t overhead_bytes_ = Budget::kOwnBytes;
  bool shrinking_ = false;  // Conversations go as soon as they are saved.

  Snapshots snapshots_;
  std::optional<KvLoan> saving_;
  std::atomic<bool> stopping_ = false;
  Workers writer_{"kv-writer", 1};
  Workers readers_{"reader", 2};  // Faults and checksums take longer than a cached read.
};

}  // namespace hearth
