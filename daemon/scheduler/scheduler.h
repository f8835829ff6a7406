// The thread that runs every job, one bounded turn at a time, on one pool of threads. The
// Dispatcher chooses each turn.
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
  KvSequence EmptyCache(const Model& model) { return memory_.EmptyCache(model); }

  void Submit(std::unique_ptr<ModelJob> job);

  // Has the thread look again at calls that were cancelled or stalled, and at retired models.
  void Wake();

  // Evicts for what the ledger holds now, without waiting for the disk, and then calls `done` on
  // the scheduler's thread.
  void MakeRoom(std::function<void()> done);

  // Runs `task` on the scheduler's thread, once `bytes` fit beside the jobs.
  void AskForRoom(std::shared_ptr<const Call> call, uint64_t bytes, RoomJob::Task task);

  // Ends the thread. No job that is still open will be finished.
  void Stop();

  // Lets go of some of the memory that no job needs.
  void Shrink();

  // Erases a conversation's KV, in memory and on disk, but for what holds a prefix of `tokens`.
  // None of its turns may be running. `done` is called on the scheduler's thread.
  void RetainKv(KvScope scope, KvOwner conversation, std::vector<TokenId> tokens,
                MemoryManager::Erased done);
  // Likewise for all of a user's KV, and their part of the status.
  void ForgetUser(uid_t uid, MemoryManager::Erased done);

  // Evicts saved KV until the disk has so many bytes free, if that can be. It blocks.
  void YieldDisk(uint64_t free_bytes) { memory_.YieldDisk(free_bytes); }

  // As of the last turn, with every user's apps.
  ipc::DaemonStatus status() const;

  // Grows with each turn, and with each Wake that finds nothing left undone.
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
  MemoryManager memory_;  // Before all that holds pages.
  ModelHost host_;
  Dispatcher dispatcher_;
  Usage usage_;
  Jobs ended_;  // Whose calls have not been told yet.
  std::vector<std::function<void()>> await_room_;
  Clock::time_point reviewed_;
  std::atomic<uint64_t> progress_ = 0;

  mutable std::mutex mutex_;
  ipc::DaemonStatus status_;

  std::jthread thread_;
};

}  // namespace hearth
