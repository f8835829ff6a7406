// The job of a generate request: it holds the Generation, and streams its output as events. It
// is batched with others, except in the phase in which it runs an encoder.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/memory/kv_scope.h"
#include "daemon/registry/draft_model.h"
#include "daemon/scheduler/jobs/encoding_phase.h"
#include "daemon/scheduler/jobs/model_job.h"
#include "daemon/scheduler/jobs/reply.h"

namespace hearth {

struct Answer {
  std::vector<TokenId> tokens;
  ipc::ChatMessage message;
  ipc::Finish finish;
};

struct JobSpec {
  GenerationRequest generation;
  EncoderInputs encoder_inputs;
  DraftModel draft;
  KvType kv_type = KvType::kF16;
  bool streams_calls = false;
  int context_length = 0;    // The model's context, or less if the memory budget allows no more.
  int step_rows = 0;         // The most tokens in one step.
  bool same_prompt = false;  // Copied from Generate.same_prompt.
  ipc::Finish finish;        // The fields that are known before the job runs.
  // These two are set for a turn of a conversation. `record` stores the turn and ends the call. It
  // is not called if the turn fails, or is cancelled before its first token.
  KvOwner conversation = kNoConversation;
  std::function<void(Answer)> record;
};

class GenerationJob final : public ModelJob {
 public:
  // Fails for any request that Generation::Start rejects. The job takes its pages from `pages`.
  static Result<std::unique_ptr<GenerationJob>> Create(std::shared_ptr<const Call> call,
                                                       std::shared_ptr<const ServedModel> model,
                                                       JobSpec spec, PagePool& pages,
                                                       TileCache& tiles);

  GenerationJob* generating() override { return this; }
  const void* batch_key() const override { return encoding_.is_due() ? nullptr : &model()->base(); }
  Status Advance(const OpContext& context) override;
  void StartOver() override { encoding_.StartOver(); }
  bool done() const override { return failure_ || generation_->done(); }
  void Fail(const Error& error) override { failure_ = error; }
  void Finish() override;

  Generation& generation() const { return *generation_; }
  KvScope scope() const;
  // KV that depends on an encoder's text is of no use to another request.
  bool shares_kv() const { return generation_->source().empty(); }
  const KvOwner& conversation() const { return spec_.conversation; }
  // Whether the job has ended, and is a conversation's turn that must be stored.
  bool IsToBeRecorded() const;
  bool same_prompt() const { return spec_.same_prompt; }

  const KvSequence& pages() const { return incoming ? *incoming : generation_->cache(); }
  size_t HeldBytes() const override { return pages().bytes() + generation_->cross_kv_bytes(); }
  size_t BytesToGoOn() const override;

  // The draft model's memory is no part of the figures above. DraftLender provides it.
  const DraftModel& draft() const { return spec_.draft; }
  void DropDraft() { spec_.draft = {}; }
  bool wants_spare_memory() const override;

  // Call after each step. Sends the new output, or holds it back to send with a later step's.
  void Stream(Clock::time_point now);

  double prefill_seconds() const { return prefill_seconds_; }
  double decode_seconds() const { return Seconds(last_step_ - first_token_); }
  // The generated tokens, less those of the step that produced the first token.
  int decoded_tokens() const { return generation_->generated_tokens() - first_step_tokens_; }

  std::optional<KvSequence> incoming;  // Holds the KV while saved pages are being read from disk.
  int repeated_tokens = 0;             // See KvStore::RepeatedTokens.
  int draft_horizon = 0;  // The length for which the draft model's memory was last considered.

 private:
  GenerationJob(std::shared_ptr<const Call> call, std::shared_ptr<const ServedModel> model,
                JobSpec spec, std::unique_ptr<Generation> generation, TileCache& tiles);

  void SendOutput(Clock::time_point now);
  ipc::Finish Summarize(FinishReason reason) const;

  JobSpec spec_;
  std::unique_ptr<Generation> generation_;
  EncodingPhase encoding_;
  std::optional<Error> failure_;
  Reply reply_;

  int first_step_tokens_ = 0;  // How many tokens the step that ended at `first_token_` produced.
  double prefill_seconds_ = 0;
  Clock::time_point first_token_;
  Clock::time_point last_step_;
  Clock::time_point last_sent_;
};

}  // namespace hearth
