// One generate request in the scheduler: its generation, and the events that report it.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "daemon/call.h"
#include "daemon/model_cache.h"
#include "daemon/scheduler/conversations.h"
#include "engine/generate/generation.h"

namespace hearth {

struct JobSpec {
  GenerationRequest generation;
  ipc::Priority priority = ipc::PRIORITY_NORMAL;  // A lower value goes first.
  std::optional<ConversationKey> conversation;
  // The input as it follows earlier tokens, with no BOS. Whether there are any is known only when
  // the job starts.
  std::vector<TokenId> continuation;
};

class Job {
 public:
  Job(std::shared_ptr<const Call> call, std::shared_ptr<const ServedModel> model, JobSpec spec)
      : call_(std::move(call)), model_(std::move(model)), spec_(std::move(spec)) {}

  const Call& call() const { return *call_; }
  const std::shared_ptr<const ServedModel>& model() const { return model_; }
  const JobSpec& spec() const { return spec_; }

  // Null while the job waits to start.
  Generation* generation() const { return generation_.get(); }
  bool ended() const { return ended_; }

  // Puts a conversation's earlier tokens before the input.
  void Follow(std::span<const TokenId> history);
  Status Start(const DecoderLimits& limits, KvSequence cache);

  // After a step: sends what the step produced, now or with a later step's.
  void Stream(Clock::time_point now);

  // Each sends the last event. Finish is for a job that is done, or was cancelled before it began.
  void Finish();
  void Fail(const Error& error);

 private:
  void SendOutput(Clock::time_point now);
  ipc::Finish Summarize(FinishReason reason) const;

  std::shared_ptr<const Call> call_;
  std::shared_ptr<const ServedModel> model_;
  JobSpec spec_;
  std::unique_ptr<Generation> generation_;
  bool ended_ = false;

  int first_step_tokens_ = 0;  // How many came at `first_token_`.
  Clock::time_point first_token_;
  Clock::time_point last_step_;
  Clock::time_point last_sent_;
};

}  // namespace hearth
