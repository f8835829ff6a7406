#include "daemon/scheduler/jobs/generation_job.h"

#include <utility>

#include "daemon/memory/memory_manager.h"
#include "engine/base/log.h"
#include "engine/text/text_model.h"

namespace hearth {
namespace {

// Each event wakes the loop and the client, on cores that are computing. Text that arrives 30 times
// a second still looks continuous.
constexpr std::chrono::milliseconds kOutputInterval(33);

const Tokenizer* TokenizerOf(const Model& model) {
  return model.text() == nullptr ? nullptr : &model.text()->tokenizer();
}

}  // namespace

Result<std::unique_ptr<GenerationJob>> GenerationJob::Create(
    std::shared_ptr<const Call> call, std::shared_ptr<const ServedModel> model, JobSpec spec,
    PagePool& pages, TileCache& tiles) {
  const KvSequence empty(pages, model->model->Layout(spec.kv_type));
  if (const CrossPrograms* cross = model->model->cross())
    spec.generation.cross_kv.emplace(pages, cross->Layout(spec.kv_type));
  spec.finish.set_seed(spec.generation.seed);
  spec.generation.adapter = model->model->adapter();
  HEARTH_ASSIGN(
      auto generation,
      Generation::Start({model->model->info().vocabulary_size, spec.context_length},
                        TokenizerOf(*model->model), std::exchange(spec.generation, {}), empty));
  return std::unique_ptr<GenerationJob>(new GenerationJob(
      std::move(call), std::move(model), std::move(spec), std::move(generation), tiles));
}

GenerationJob::GenerationJob(std::shared_ptr<const Call> call,
                             std::shared_ptr<const ServedModel> model, JobSpec spec,
                             std::unique_ptr<Generation> generation, TileCache& tiles)
    : ModelJob(std::move(call), std::move(model)),
      spec_(std::move(spec)),
      generation_(std::move(generation)),
      encoding_(*served()->model, *generation_, std::move(spec_.encoder_inputs), spec_.kv_type,
                tiles),
      reply_(TokenizerOf(*served()->model), spec_.streams_calls) {}

KvScope GenerationJob::scope() const {
  KvScope scope = KvScope::Of(call().uid(), *served(), generation_->tables_length());
  scope.device = MemoryManager::DeviceKey(gpu.get());
  return scope;
}

Status GenerationJob::Advance(const OpContext& context) {
  HEARTH_ASSIGN(progressed, encoding_.Advance(context, scope()));
  return {};
}

size_t GenerationJob::BytesToGoOn() const {
  return generation_->BytesToGoOn(pages(), spec_.step_rows);
}

bool GenerationJob::wants_spare_memory() const {
  return spec_.draft.served && !generation_->prefilling() &&
         (generation_->next_cache_size() > draft_horizon || generation_->draft_state().failure());
}

void GenerationJob::Stream(Clock::time_point now) {
  if (generation_->prefilling() || generation_->generated_tokens() == 0) return;
  progressed = true;
  last_step_ = now;
  if (first_step_tokens_ == 0) {
    first_step_tokens_ = generation_->generated_tokens();
    first_token_ = now;
    prefill_seconds_ = Seconds(now - admitted_at.value_or(now));
  } else if (now - last_sent_ < kOutputInterval) {
    return;
  }
  SendOutput(now);
}

void GenerationJob::SendOutput(Clock::time_point now) {
  std::optional<ipc::Output> output = reply_.Add(generation_->TakeOutput());
  if (!output) return;
  ipc::Event event;
  *event.mutable_output() = std::move(*output);
  call().Send(std::move(event));
  last_sent_ = now;
}

bool GenerationJob::IsToBeRecorded() const {
  if (!spec_.record || failure_) return false;
  if (!generation_->done()) return call().cancelled() && generation_->generated_tokens() > 0;
  const Result<FinishReason>& outcome = generation_->outcome();
  return outcome && (*outcome != FinishReason::kCancelled || generation_->generated_tokens() > 0);
}

void GenerationJob::Finish() {
  if (failure_) return call().Refuse(*failure_);
  generation_->Cancel();
  SendOutput(Clock::now());
  const Result<FinishReason>& outcome = generation_->outcome();
  if (!outcome) return call().Refuse(outcome.error());
  ipc::Event event;
  const ipc::Finish& finish = *event.mutable_finish() = Summarize(*outcome);
  Log(LogLevel::kDebug, "uid {} on '{}': {} prompt tokens, {} cached, {} generated", call().uid(),
      served()->name, finish.prompt_tokens(), finish.cached_tokens(), finish.generated_tokens());
  const auto tokens = generation_->tokens().subspan(generation_->prompt_tokens());
  if (!IsToBeRecorded()) return call().Finish(std::move(event));
  spec_.record({{tokens.begin(), tokens.end()}, reply_.message(), finish});
}

ipc::Finish GenerationJob::Summarize(FinishReason reason) const {
  ipc::Finish finish = spec_.finish;
  const auto stop =
      reply_.message().tool_calls().empty() ? ipc::Finish::STOP : ipc::Finish::TOOL_CALLS;
  finish.set_reason(reason == FinishReason::kStop     ? stop
                    : reason == FinishReason::kLength ? ipc::Finish::LENGTH
                                                      : call().WhyCancelled());
  if (std::string text = generation_->stop_string(); !text.empty())
    finish.set_stop_string(std::move(text));
  const std::span<const TokenId> source = generation_->source();
  finish.set_prompt_tokens(source.empty() ? generation_->prompt_tokens() : source.size());
  if (!generation_->spans().empty()) finish.set_encoded_tiles(encoding_.encoded_tiles());
  finish.set_cached_tokens(generation_->cached_tokens());
  finish.set_generated_tokens(generation_->generated_tokens());
  if (const DraftState& draft = generation_->draft_state(); draft.guesses() > 0) {
    finish.set_draft_guesses(draft.guesses());
    finish.set_draft_hits(draft.hits());
  }
  if (first_step_tokens_ == 0) return finish;
  finish.set_first_token_ms(1000 * Seconds(first_token_ - call().received()));
  if (decode_seconds() > 0)
    finish.set_decode_tokens_per_second(decoded_tokens() / decode_seconds());
  return finish;
}

}  // namespace hearth
