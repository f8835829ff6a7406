// Owns the memory that the budget counts: loaded models, KV pages and tensors, on the CPU and on a
// GPU. When room is needed, it evicts what no job claims: first cold prefixes, then conversations'
// KV, then models.
//
// Belongs to the scheduler thread, except that any thread may call budget, tensors, pages_moved,
// EvictFromDisk, pages and EmptyCache.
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
#include "daemon/memory/gpu_placer.h"
#include "daemon/memory/heap_reserve.h"
#include "daemon/memory/kv_store.h"
#include "daemon/memory/snapshots.h"
#include "daemon/memory/tile_cache.h"
#include "daemon/registry/model_cache.h"

namespace hearth {

// What the admitted jobs and the pinned models need in memory.
struct Claims {
  std::set<const Model*> models;
  uint64_t new_bytes = 0;
  // By user: the KV that their jobs hold, plus what they need next.
  std::map<uid_t, uint64_t> kv_bytes;
  bool interactive = false;  // A job that needs memory is too urgent to wait for KV to be saved.
  bool is_lone = false;      // They are of one job, which is between steps.
};

class MemoryManager {
 public:
  MemoryManager(const Config& config, ThreadPool& threads, Mailbox& mailbox, const Ledger& ledger,
                gpu::Aside aside);

  const Budget& budget() const { return budget_; }
  const TensorMemory& tensors() const { return budget_.options.memory; }
  uint64_t pages_moved() const { return snapshots_.pages_moved(); }
  void EvictFromDisk(uint64_t free_bytes) { snapshots_.EvictUntilFree(free_bytes); }
  PagePool& pages() { return pages_; }
  TileCache& tiles() { return tiles_; }
  KvSequence EmptyCache(const Model& model) { return {pages_, budget_.LayoutOf(model)}; }

  // Reads the ledger's total and the pinned models again. If `with_heap`, it also measures the
  // daemon's overhead: the process's private memory that is not models, KV or tensors.
  void Measure(bool with_heap);
  // What the budget leaves for models, KV and tensors.
  uint64_t Capacity() const {
    return SaturatingSub(budget_.total_bytes, overhead_bytes_ + gpus_.spare_page_bytes());
  }
  // As Budget::BytesToHold, but on the device where the model is now.
  uint64_t BytesToHold(const Model& model);
  std::set<const Model*> pinned() const;

  // Evicts until the claims fit the budget. Returns false while eviction waits for KV to be saved;
  // a task in the mailbox then wakes the scheduler to try again.
  bool MakeRoom(Claims claims);
  // Evicts until `more_bytes` fit beside what is in memory, and never waits for the disk. The
  // models of the latest claims stay loaded.
  void EvictAtOnce(uint64_t more_bytes);

  // The model must be among the claims of the latest MakeRoom. `steps_on_cpu` makes its runner.
  Status Load(const std::shared_ptr<const ServedModel>& served, bool steps_on_cpu);
  Runner& RunnerOf(const Model& model) { return *Find(&model)->runner; }

  // Whether a loaded model's device is still open. If so, call RunTrial on a fiber, for one model
  // at a time, and keep the model claimed until that returns.
  bool NeedsTrial(const Model& model);
  void RunTrial(const Model& model, const OpContext& cpu);
  // Null if the model's jobs run on the CPU, or it is not loaded.
  std::shared_ptr<GpuModel> GpuOf(const Model& model);
  // For KvScope::device.
  static std::string DeviceKey(const GpuModel* gpu);
  // Moves the model to the CPU until it is next loaded, and all others too if the device is lost.
  void LeaveGpu(const GpuModel& failed, const Error& error);

  std::optional<KvSequence> Fork(const KvScope& scope, std::span<const TokenId> tokens) {
    return idle_.Fork(scope, tokens);
  }
  int ForkPoint(const KvScope& scope, std::span<const TokenId> prompt) const {
    return idle_.ForkPoint(scope, prompt);
  }
  int RepeatedTokens(const KvScope& scope, std::span<const TokenId> prompt) const {
    return idle_.RepeatedTokens(scope, prompt);
  }
  // Adds a job's KV to the prefix cache. `sequence` was computed by `model`, and all of its tokens
  // belong to `owner`.
  void Keep(const KvScope& scope, const Model& model, KvSequence sequence, const KvOwner& owner,
            int lasting_tokens);

  // Retain and EraseUser erase KV from memory at once and then from disk, and call `done` through
  // the mailbox. Retain erases all of a conversation's KV except that of a prefix of `tokens`.
  using Erased = std::function<void(Status)>;
  void Retain(KvScope scope, const KvOwner& conversation, std::vector<TokenId> tokens, Erased done);
  void EraseUser(uid_t uid, Erased done);

  // Starts extending `cache` with saved KV for `tokens`, and calls `done` through the mailbox when
  // the pages have been read. All the arguments must stay alive until then. Returns false, and
  // never calls `done`, if the disk has no longer prefix than `cache` has.
  bool Restore(const KvScope& scope, std::span<const TokenId> tokens, KvSequence& cache,
               const Call& call, std::function<void()> done);

  // Runs `read` on a reader thread, and then calls `done` through the mailbox.
  void Read(const Flow& flow, std::function<void()> read, std::function<void()> done);

  // Unloads retired models, and saves KV that has been idle for long enough. NextSave returns when
  // the next save is due.
  void DoHousekeeping();
  std::optional<Clock::time_point> NextSave();

  // Releases to the system the freed memory that the heap and the tensor allocator still hold.
  void GiveBackSpare();

  // Responds to memory pressure. Evicts every cold prefix; if there are none, all conversations'
  // KV; and if there is none of that either, every model that no job claims.
  void Shrink();

  void Describe(ipc::DaemonStatus& status);

  // Call these two, in this order, when the daemon stops.
  void StopTransfers();
  void SaveAll();

 private:
  struct Resident {
    std::shared_ptr<const ServedModel> served;
    std::unique_ptr<Runner> runner;  // Null until the model first generates on the CPU.
    std::shared_ptr<GpuModel> gpu;
    std::optional<std::string> why;  // It has its device. Unset until that is decided.
    bool gpu_failed = false;
  };
  enum class Eviction { kDone, kWaits, kNothingLeft };

  std::list<Resident>::iterator Find(const Model* model);
  uint64_t Shortfall(uint64_t more_bytes);
  bool EnforceUserLimits();
  bool EvictUntilFits(uint64_t more_bytes);
  Eviction EvictKv(std::optional<uid_t> uid, uint64_t wanted_bytes);
  bool EvictAfterFailedAllocation();
  Eviction EvictModel(std::string_view why);
  void Unload(std::list<Resident>::iterator resident, std::string_view why);
  void LeaveGpuIfShort();
  void DescribeDevices(ipc::DaemonStatus& status);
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
  // These two are declared before every member that holds pages, so that they outlive them.
  GpuPlacer gpus_;
  PagePool pages_;
  KvStore idle_;
  // It is on the heap, and so counts as overhead.
  TileCache tiles_{budget_.total_bytes / 64};
  std::list<Resident> models_;  // The most recently used comes first.
  Claims claims_;
  // By package hash. An entry lives as long as the package has any idle KV.
  std::map<std::string, std::weak_ptr<const PageSlots>> slots_;
  Pins::Models pins_;  // As of the last Measure.
  uint64_t heap_bytes_ = 0;
  uint64_t overhead_bytes_ = Budget::kOwnBytes;
  bool shrinking_ = false;  // Under memory pressure: evict each conversation's KV once it is saved.

  Snapshots snapshots_;
  std::optional<KvLoan> saving_;
  std::atomic<bool> stopping_ = false;
  Workers writer_{"kv-writer", 1};
  // Two, because page faults and checksums take longer than a read from the page cache.
  Workers readers_{"reader", 2};
};

}  // namespace hearth
