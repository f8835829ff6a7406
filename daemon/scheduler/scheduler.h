// The thread that runs every generation and graph, one bounded step at a time, on one pool of
// threads.
//
// A step serves one model, and batches all of that model's requests, the most urgent first. The
// model is the one with the most urgent request; equals take turns, with each other and with the
// slices of graphs. With nothing to run, the thread sleeps. The public functions may be called from
// any thread.
#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "daemon/config.h"
#include "daemon/scheduler/conversations.h"
#include "daemon/scheduler/graph_job.h"
#include "daemon/scheduler/job.h"
#include "daemon/scheduler/kv_store.h"
#include "engine/base/thread_pool.h"
#include "engine/cache/page_pool.h"
#include "engine/generate/batcher.h"

namespace hearth {

class Scheduler {
 public:
  explicit Scheduler(const Config& config);

  void Submit(Job job);
  void Submit(GraphJob job);

  // Has the thread look again at calls that were cancelled or stalled, and at retired models.
  void Wake();

  uint64_t kv_bytes() const { return pages_.used_bytes(); }
  const TensorMemory& tensor_memory() const { return graph_context_.memory; }
  int active_jobs() const { return active_jobs_ + active_graph_jobs_; }
  int paused_jobs() const { return paused_jobs_; }

 private:
  // What it takes to step one model.
  struct Runner {
    explicit Runner(std::unique_ptr<Decoder> created)
        : decoder(std::move(created)), batcher(*decoder) {}

    std::unique_ptr<Decoder> decoder;
    Batcher batcher;
    uint64_t last_turn = 0;
  };

  void Run(const std::stop_token& stop);
  void TakeSubmitted(const std::stop_token& stop, bool wait);
  void UpdateJobs();
  bool WaitsForItsConversation(const Job& job) const;
  Status Start(Job& job);
  void End(Job& job);
  Result<Runner*> RunnerFor(const std::shared_ptr<const ServedModel>& model);
  void DropRetiredRunners();
  std::vector<Job*> ChooseBatch();
  void Step(const std::vector<Job*>& batch);
  bool TakeTurn();
  std::list<GraphJob>::iterator ChooseGraphJob();
  void Advance(std::list<GraphJob>::iterator job);

  const DecoderOptions decoder_options_;
  ThreadPool threads_;
  PagePool pages_;  // Before all that holds pages.
  KvStore idle_kv_;
  Conversations conversations_;
  std::map<std::shared_ptr<const ServedModel>, Runner> runners_;
  std::list<Job> jobs_;  // In order of arrival.
  uint64_t turn_ = 0;
  const OpContext graph_context_;
  std::list<GraphJob> graph_jobs_;  // The one that ran longest ago first.
  bool graph_ran_last_ = false;

  std::atomic<int> active_jobs_ = 0;
  std::atomic<int> active_graph_jobs_ = 0;
  std::atomic<int> paused_jobs_ = 0;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::list<Job> submitted_;
  std::list<GraphJob> submitted_graphs_;
  bool woken_ = false;

  std::jthread thread_;  // Last, so that it ends before what it uses.
};

}  // namespace hearth
