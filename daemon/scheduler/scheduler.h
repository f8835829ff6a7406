// The scheduler thread, which runs every job, one bounded slice at a time, on one thread pool. The
// Dispatcher chooses each slice.
//
// With nothing to run, the thread sleeps. The public functions may be called from any thread.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "daemon/base/mailbox.h"
#include "daemon/config/config.h"
#include "daemon/memory/memory_manager.h"
#include "daemon/scheduler/jobs/model_job.h"
#include "daemon/scheduler/jobs/room_job.h"
#include "daemon/scheduler/model_host.h"
#include "daemon/scheduler/policy/dispatcher.h"
#include "daemon/scheduler/usage.h"

namespace hearth {

class Scheduler {
 public:
  Scheduler(const Config& config, Ledger& ledger);
  // Abandons the jobs, and writes their KV and the idle KV to disk.
  ~Scheduler();

  const Budget& budget() const { return memory_.budget(); }
  PagePool& pages() { return memory_.pages(); }
  // Only a job may use it, once it runs.
  TileCache& tiles() { return memory_.tiles(); }

  void Submit(std::unique_ptr<ModelJob> job);

  // Makes the thread check again for cancelled or stalled calls, and for retired models.
  void Wake();

  // Evicts to make room for the ledger's current total, without waiting for the disk, and then
  // calls `done` on the scheduler thread.
  void MakeRoom(std::function<void()> done);

  // Runs `task` on the scheduler thread, once `bytes` fit beside the admitted jobs.
  void AskForRoom(std::shared_ptr<const Call> call, uint64_t bytes, RoomJob::Task task);

  // Ends the thread. No job that is still open will be finished.
  void Stop();

  // Responds to memory pressure by evicting idle memory. See MemoryManager::Shrink.
  void Shrink();

  // Erases a conversation's KV, in memory and on disk, except the KV of a prefix of `tokens`. None
  // of the conversation's turns may be running. `done` is called on the scheduler thread.
  void RetainKv(KvScope scope, KvOwner conversation, std::vector<TokenId> tokens,
                MemoryManager::Erased done);
  // Erases all of a user's KV in the same way, and the user's figures in the status.
  void ForgetUser(uid_t uid, MemoryManager::Erased done);

  // Evicts saved KV until the disk has `free_bytes` free, if eviction can achieve that. Blocks.
  void EvictFromDisk(uint64_t free_bytes) { memory_.EvictFromDisk(free_bytes); }

  // Returns the status that the thread last published. It includes every user's apps.
  ipc::DaemonStatus status() const;

  // A counter for the watchdog. It grows with each slice, with each KV page that is read or
  // written, and with each Wake that finds no work to do, or the GPU at work.
  uint64_t progress() const { return progress_ + memory_.pages_moved(); }

 private:
  void Run(const std::stop_token& stop);
  bool Cycle();
  bool IsSteady() const;
  void Review();
  void Publish();
  MemoryManager::Erased AfterPublishing(MemoryManager::Erased done);

  Mailbox mailbox_;
  ThreadPool threads_;
  GpuLane lane_{mailbox_};
  // Declared before every member that holds pages, so that it outlives them.
  MemoryManager memory_;
  ModelHost host_;
  Dispatcher dispatcher_;
  Usage usage_;
  Jobs ended_;  // Ended jobs whose calls have not been finished yet.
  std::vector<std::function<void()>> await_room_;
  Clock::time_point reviewed_;
  std::atomic<uint64_t> progress_ = 0;

  mutable std::mutex mutex_;
  ipc::DaemonStatus status_;

  std::jthread thread_;
};

}  // namespace hearth
