#include "daemon/scheduler/job.h"

#include <utility>

#include "engine/base/log.h"
#include "engine/text/text_model.h"

namespace hearth {
namespace {

// Each event wakes the loop and the client, on cores that are computing. Text that arrives 30 times
// a second still looks continuous.
constexpr std::chrono::milliseconds kOutputInterval(33);

ipc::Finish::Reason WireReason(FinishReason reason) {
  if (reason == FinishReason::kStop) return ipc::Finish::STOP;
  return reason == FinishReason::kLength ? ipc::Finish::LENGTH : ipc::Finish::CANCELLED;
}

double Seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace

void Job::Follow(std::span<const TokenId> history) {
  if (history.empty()) return;
  std::vector<TokenId>& prompt = spec_.generation.prompt;
  prompt.assign(history.begin(), history.end());
  prompt.insert(prompt.end(), spec_.continuation.begin(), spec_.continuation.end());
}

Status Job::Start(const DecoderLimits& limits, KvSequence cache) {
  const TextModel* text = model_->model->text();
  HEARTH_ASSIGN(generation_,
                Generation::Start(limits, text == nullptr ? nullptr : &text->tokenizer(),
                                  spec_.generation, std::move(cache)));
  return {};
}

void Job::Stream(Clock::time_point now) {
  if (generation_->generated_tokens() == 0) return;
  last_step_ = now;
  if (first_step_tokens_ == 0) {
    first_step_tokens_ = generation_->generated_tokens();
    first_token_ = now;
  } else if (now - last_sent_ < kOutputInterval) {
    return;
  }
  SendOutput(now);
}

void Job::SendOutput(Clock::time_point now) {
  GenerationOutput output = generation_->TakeOutput();
  if (output.tokens.empty() && output.text.empty()) return;
  ipc::Event event;
  event.mutable_output()->mutable_tokens()->Assign(output.tokens.begin(), output.tokens.end());
  event.mutable_output()->set_text(std::move(output.text));
  call_->Send(std::move(event));
  last_sent_ = now;
}

void Job::Finish() {
  FinishReason reason = FinishReason::kCancelled;
  if (generation_ != nullptr) {
    SendOutput(Clock::now());
    if (!generation_->outcome()) return Fail(generation_->outcome().error());
    reason = *generation_->outcome();
  }
  ipc::Event event;
  const ipc::Finish& finish = *event.mutable_finish() = Summarize(reason);
  Log(LogLevel::kDebug, "uid {} on '{}': {} prompt tokens, {} cached, {} generated", call_->uid(),
      model_->name, finish.prompt_tokens(), finish.cached_tokens(), finish.generated_tokens());
  call_->Finish(std::move(event));
  ended_ = true;
}

void Job::Fail(const Error& error) {
  call_->Refuse(error);
  ended_ = true;
}

ipc::Finish Job::Summarize(FinishReason reason) const {
  ipc::Finish finish;
  finish.set_reason(WireReason(reason));
  finish.set_seed(spec_.generation.seed);
  if (generation_ == nullptr) return finish;
  finish.set_prompt_tokens(generation_->prompt_tokens());
  finish.set_cached_tokens(generation_->cached_tokens());
  finish.set_generated_tokens(generation_->generated_tokens());
  if (first_step_tokens_ == 0) return finish;
  finish.set_first_token_ms(1000 * Seconds(first_token_ - call_->received()));
  if (last_step_ > first_token_) {
    finish.set_decode_tokens_per_second((generation_->generated_tokens() - first_step_tokens_) /
                                        Seconds(last_step_ - first_token_));
  }
  return finish;
}

}  // namespace hearth
