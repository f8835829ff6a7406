#include "daemon/prepare.h"

#include <random>

namespace hearth {
namespace {

SamplingOptions Override(SamplingOptions options, const ipc::Sampling& with) {
  if (with.has_temperature()) options.temperature = with.temperature();
  if (with.has_top_k()) options.top_k = with.top_k();
  if (with.has_top_p()) options.top_p = with.top_p();
  if (with.has_min_p()) options.min_p = with.min_p();
  if (with.has_repetition_penalty()) options.repetition_penalty = with.repetition_penalty();
  return options;
}

}  // namespace

Result<PreparedJob> PrepareJob(const ServedModel& model, const ipc::Generate& request,
                               History history, const Budget& budget) {
  HEARTH_TRY(model.model->CheckGenerates());
  const ModelInfo& info = model.model->info();
  JobSpec spec;
  spec.priority = request.priority();
  HEARTH_ASSIGN(spec.context_length, budget.ContextOf(*model.model));
  GenerationRequest& generation = spec.generation;
  generation.sampling = Override(info.defaults.sampling, request.sampling());
  generation.end_tokens = info.defaults.end_tokens;
  generation.speculate = request.speculate();
  // A random seed has 32 bits, so that it survives a JSON reader that holds numbers as doubles.
  generation.seed = request.has_seed() ? request.seed() : std::random_device()();
  if (request.has_max_tokens()) generation.max_tokens = request.max_tokens();
  generation.stop_strings.assign(request.stop().begin(), request.stop().end());
  HEARTH_ASSIGN(Prompt prompt,
                BuildPrompt(model, request, std::move(history), spec.context_length));
  const int64_t tokens = std::ssize(prompt.tokens);
  if (spec.context_length < info.context_length && tokens >= spec.context_length) {
    if (tokens <= info.context_length) {
      return Fail(ErrorCode::kResourceExhausted,
                  "the prompt has {} tokens, and beside this model the memory budget and "
                  "max_kv_per_uid hold only {}",
                  tokens, spec.context_length);
    }
    spec.context_length = info.context_length;  // So that the refusal names that limit.
  }
  generation.prompt = std::move(prompt.tokens);
  spec.finish.set_dropped_turns(prompt.dropped_turns);
  spec.finish.set_dropped_tokens(prompt.dropped_tokens);
  return PreparedJob{std::move(spec), std::move(prompt.new_turns)};
}

}  // namespace hearth
