#include "daemon/scheduler/scheduler.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

#include "engine/base/log.h"
#include "engine/kernels/kernel_set.h"

namespace hearth {
namespace {

// Of freed tensors, kept between runs: enough that a small model never waits for fresh pages.
constexpr uint64_t kSpareTensorBytes = 32 << 20;

DecoderOptions DecoderOptionsOf(const Config& config) {
  DecoderOptions options;
  options.step_rows = config.step_rows;
  options.logit_rows = std::min(options.logit_rows, config.step_rows);
  options.kv_type = config.kv_type;
  options.kernel_set = config.kernel_set;
  options.memory = TensorMemory(config.memory_budget);
  return options;
}

KvScope ScopeOf(const Job& job) { return {job.call().uid(), job.model()->hash()}; }

}  // namespace

Scheduler::Scheduler(const Config& config)
    : decoder_options_(DecoderOptionsOf(config)),
      threads_(config.threads),
      pages_(config.memory_budget),
      graph_context_{*FindKernelSet(config.kernel_set), &threads_, decoder_options_.memory},
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void Scheduler::Submit(Job job) {
  const std::lock_guard lock(mutex_);
  submitted_.push_back(std::move(job));
  changed_.notify_one();
}

void Scheduler::Submit(GraphJob job) {
  const std::lock_guard lock(mutex_);
  submitted_graphs_.push_back(std::move(job));
  woken_ = true;
  changed_.notify_one();
}

void Scheduler::Wake() {
  const std::lock_guard lock(mutex_);
  woken_ = true;
  changed_.notify_one();
}

void Scheduler::Run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "scheduler");
  for (bool idle = true; !stop.stop_requested();) {
    TakeSubmitted(stop, /*wait=*/idle);
    try {
      UpdateJobs();
      DropRetiredRunners();
      idle = !TakeTurn();
    } catch (const std::exception& error) {
      // In practice, the heap ran out. No job can be trusted after half a step.
      while (idle_kv_.EvictOne()) {
      }
      Log(LogLevel::kError, "a step failed: {}", error.what());
      for (Job& job : jobs_) {
        if (!job.ended()) job.Fail({ErrorCode::kInternal, error.what()});
      }
      jobs_.clear();
      for (const GraphJob& job : std::exchange(graph_jobs_, {}))
        job.call().Refuse({ErrorCode::kInternal, error.what()});
      active_jobs_ = active_graph_jobs_ = paused_jobs_ = 0;
      idle = true;
    }
  }
}

void Scheduler::TakeSubmitted(const std::stop_token& stop, bool wait) {
  std::unique_lock lock(mutex_);
  if (wait) changed_.wait(lock, stop, [this] { return woken_ || !submitted_.empty(); });
  woken_ = false;
  active_jobs_ += static_cast<int>(submitted_.size());
  jobs_.splice(jobs_.end(), submitted_);
  active_graph_jobs_ += static_cast<int>(submitted_graphs_.size());
  graph_jobs_.splice(graph_jobs_.end(), submitted_graphs_);
}

// False if there was nothing to do.
bool Scheduler::TakeTurn() {
  const std::vector<Job*> batch = ChooseBatch();
  const auto graph = ChooseGraphJob();
  if (graph != graph_jobs_.end() && (batch.empty() || graph->call().cancelled() ||
                                     std::pair(graph->priority(), graph_ran_last_) <
                                         std::pair(batch.front()->spec().priority, true))) {
    graph_ran_last_ = true;
    Advance(graph);
    return true;
  }
  graph_ran_last_ = false;
  if (!batch.empty()) Step(batch);
  return !batch.empty();
}

std::list<GraphJob>::iterator Scheduler::ChooseGraphJob() {
  auto chosen = graph_jobs_.end();
  for (auto job = graph_jobs_.begin(); job != graph_jobs_.end(); ++job) {
    if (job->call().cancelled()) return job;
    if (!job->call().stalled() &&
        (chosen == graph_jobs_.end() || job->priority() < chosen->priority()))
      chosen = job;
  }
  return chosen;
}

void Scheduler::Advance(std::list<GraphJob>::iterator job) {
  const bool cancelled = job->call().cancelled();
  const Result<bool> done = cancelled ? true : job->Advance(graph_context_);
  if (done && !*done) return graph_jobs_.splice(graph_jobs_.end(), graph_jobs_, job);
  --active_graph_jobs_;
  ipc::Event last;
  if (cancelled) last.mutable_finish()->set_reason(ipc::Finish::CANCELLED);
  done ? job->call().Finish(std::move(last)) : job->call().Refuse(done.error());
  graph_jobs_.erase(job);
  if (graph_jobs_.empty()) graph_context_.memory.Trim(kSpareTensorBytes);
}

// Ends the jobs that are done or cancelled, and starts those that can start.
void Scheduler::UpdateJobs() {
  for (Job& job : jobs_) {
    const bool cancelled = job.call().cancelled();
    if (job.generation() == nullptr && !cancelled) {
      if (WaitsForItsConversation(job)) continue;
      if (const Status started = Start(job); !started) {
        job.Fail(started.error());
        continue;
      }
    }
    if (cancelled || job.generation()->done()) End(job);
  }
  jobs_.remove_if([](const Job& job) { return job.ended(); });
  active_jobs_ = static_cast<int>(jobs_.size());
}

// The turns of one conversation run in the order in which they came.
bool Scheduler::WaitsForItsConversation(const Job& job) const {
  if (!job.spec().conversation) return false;
  for (const Job& earlier : jobs_) {
    if (&earlier == &job) break;
    if (!earlier.ended() && earlier.call().uid() == job.call().uid() &&
        earlier.spec().conversation == job.spec().conversation) {
      return true;
    }
  }
  return false;
}

Status Scheduler::Start(Job& job) {
  HEARTH_ASSIGN(const Runner* runner, RunnerFor(job.model()));
  if (const auto& key = job.spec().conversation) {
    HEARTH_ASSIGN(const auto history,
                  conversations_.History(job.call().uid(), *key, job.model()->hash()));
    job.Follow(history);
  }
  const std::vector<TokenId>& prompt = job.spec().generation.prompt;
  const size_t page_bytes = runner->decoder->page_bytes();
  KvSequence cache = idle_kv_.Fork(ScopeOf(job), prompt).value_or(KvSequence(pages_, page_bytes));
  HEARTH_TRY(job.Start(runner->decoder->limits(), std::move(cache)));

  // Refused now, before it has evicted everyone else's KV in vain.
  const uint64_t needed = CeilDiv(prompt.size(), kPageTokens) * page_bytes;
  if (needed <= pages_.limit_bytes()) return {};
  return Fail(ErrorCode::kResourceExhausted,
              "the prompt's {} tokens need {} bytes of KV cache, and the memory budget is {}",
              prompt.size(), needed, pages_.limit_bytes());
}

void Scheduler::End(Job& job) {
  Generation* generation = job.generation();
  if (generation != nullptr && !generation->done()) generation->Cancel();
  if (generation != nullptr && generation->outcome()) {
    idle_kv_.Keep(ScopeOf(job), generation->cache());
    const auto& key = job.spec().conversation;
    const bool never_began =
        *generation->outcome() == FinishReason::kCancelled && generation->generated_tokens() == 0;
    if (key && !never_began) {
      conversations_.Record(job.call().uid(), *key, job.model()->hash(), generation->tokens());
    }
  }
  // Before the client hears of the end, so that its next status does not count this job.
  --active_jobs_;
  job.Finish();
}

Result<Scheduler::Runner*> Scheduler::RunnerFor(const std::shared_ptr<const ServedModel>& model) {
  if (const auto found = runners_.find(model); found != runners_.end()) return &found->second;
  HEARTH_ASSIGN(auto decoder, CreateDecoder(model->model, threads_, decoder_options_));
  return &runners_.try_emplace(model, std::move(decoder)).first->second;
}

void Scheduler::DropRetiredRunners() {
  for (auto runner = runners_.begin(); runner != runners_.end();) {
    const auto& model = runner->first;
    const auto uses_model = [&](const Job& job) { return job.model() == model; };
    if (model->retired && std::none_of(jobs_.begin(), jobs_.end(), uses_model)) {
      idle_kv_.DropPackage(model->hash());
      runner = runners_.erase(runner);
    } else {
      ++runner;
    }
  }
}

std::vector<Job*> Scheduler::ChooseBatch() {
  std::vector<Job*> batch;
  int paused = 0;
  for (Job& job : jobs_) {
    if (job.call().stalled()) {
      ++paused;
    } else if (job.generation() != nullptr) {
      batch.push_back(&job);
    }
  }
  paused_jobs_ = paused;
  if (batch.empty()) return batch;
  const auto rank = [this](const Job* job) {
    return std::pair(job->spec().priority, runners_.at(job->model()).last_turn);
  };
  std::stable_sort(batch.begin(), batch.end(),
                   [&](const Job* a, const Job* b) { return rank(a) < rank(b); });
  const ServedModel* chosen = batch.front()->model().get();
  std::erase_if(batch, [&](const Job* job) { return job->model().get() != chosen; });
  return batch;
}

void Scheduler::Step(const std::vector<Job*>& batch) {
  Runner& runner = runners_.at(batch.front()->model());
  runner.last_turn = ++turn_;
  std::vector<Generation*> generations;
  generations.reserve(batch.size());
  for (const Job* job : batch) generations.push_back(job->generation());

  // Asked again after each eviction: a page that is no longer shared needs no copy.
  const auto fits = [&] {
    uint64_t bytes = pages_.used_bytes();
    for (const Generation* each : generations)
      bytes += each->cache().BytesToReserve(each->next_cache_size() - each->cache().size());
    return bytes <= pages_.limit_bytes();
  };
  while (!fits() && idle_kv_.EvictOne()) {
  }

  runner.batcher.Step(generations);
  const Clock::time_point now = Clock::now();
  for (Job* job : batch) job->Stream(now);
}

}  // namespace hearth
