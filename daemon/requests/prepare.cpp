#include "daemon/requests/prepare.h"

#include <random>

#include "daemon/requests/shape_answer.h"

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

GuidedDecodingOptions SteeringOf(const ipc::Generate& request) {
  GuidedDecodingOptions guided{.presence_penalty = request.presence_penalty(),
                               .frequency_penalty = request.frequency_penalty()};
  for (const auto& entry : request.logit_bias()) guided.logit_bias[entry.first] = entry.second;
  if (request.has_top_logprobs()) guided.top_logprobs = request.top_logprobs();
  return guided;
}

Result<std::optional<int>> MaxTokensOf(const ipc::Generate& request,
                                       const GenerationDefaults& defaults, int64_t prompt_tokens) {
  if (request.has_max_tokens()) return request.max_tokens();
  if (defaults.max_new_tokens > 0) return defaults.max_new_tokens;
  if (defaults.max_length <= 0) return std::nullopt;
  if (prompt_tokens < defaults.max_length)
    return static_cast<int>(defaults.max_length - prompt_tokens);
  return Fail(
      ErrorCode::kContextOverflow,
      "the prompt has {} tokens, and the model's generation configuration has a max_length of {}; "
      "set max_tokens to go past that",
      prompt_tokens, defaults.max_length);
}

// The decoder's longest context, beside the cross-attention KV of `source`.
Result<int> ContextBeside(const Model& model, std::span<const TokenId> source,
                          const Budget& budget) {
  HEARTH_REQUIRE(!source.empty(), "the prompt is empty");
  if (std::ssize(source) > model.info().encoder_tokens) {
    return Fail(ErrorCode::kContextOverflow,
                "the prompt has {} tokens, but the model's encoder takes {}", source.size(),
                model.info().encoder_tokens);
  }
  const SequenceLayout layout = model.cross()->Layout(budget.KvTypeOf(model));
  return budget.ContextOf(model, layout.MostBytes(static_cast<int>(source.size()), 1));
}

uint64_t HeapBytes(const JobSpec& spec, const ModelInfo& info,
                   std::span<const stored::Turn> turns) {
  const GenerationRequest& generation = spec.generation;
  // The generation has each token, and so has its KV sequence.
  uint64_t bytes = 2 * (generation.prompt.size() + generation.source.size()) * sizeof(TokenId);
  for (const Picture& picture : spec.encoder_inputs.pictures) bytes += picture.pixels.bytes();
  for (const PromptSpan& span : generation.spans)
    bytes += sizeof(float) * span.count * info.row_width;
  for (const stored::Turn& turn : turns) bytes += sizeof turn + turn.ByteSizeLong();
  if (const auto& guide = generation.guided.guide; guide && guide->rules.grammar) {
    // Each rule's parts are an allocation of their own.
    constexpr uint64_t kPartsBytes = 32;
    bytes += guide->rules.grammar->size() * (sizeof(Grammar::Node) + kPartsBytes);
  }
  return bytes;
}

}  // namespace

Result<PreparedJob> PrepareJob(const ServedModel& model, const ipc::Generate& request, int file,
                               History history, const Budget& budget) {
  HEARTH_TRY(model.model->CheckDoes(Task::kGenerate));
  const ModelInfo& info = model.model->info();
  JobSpec spec;
  HEARTH_ASSIGN(spec.context_length, budget.ContextOf(*model.model));
  spec.step_rows = budget.options.step_rows;
  spec.kv_type = budget.KvTypeOf(*model.model);
  GenerationRequest& generation = spec.generation;
  generation.sampling = Override(info.defaults.sampling, request.sampling());
  generation.end_tokens = info.defaults.end_tokens;
  generation.rules = info.defaults.rules;
  generation.model_stop_strings = info.defaults.stop_strings;
  generation.speculate = request.speculate();
  // A random seed has 32 bits, so that it survives a JSON reader that holds numbers as doubles.
  generation.seed = request.has_seed() ? request.seed() : std::random_device()();
  generation.stop_strings.assign(request.stop().begin(), request.stop().end());
  generation.guided = SteeringOf(request);
  const GenerationDefaults& defaults = info.defaults;
  const bool has_max_length =
      !request.has_max_tokens() && defaults.max_new_tokens <= 0 && defaults.max_length > 0;
  const int room = std::min(spec.context_length, has_max_length ? defaults.max_length : INT_MAX);
  HEARTH_ASSIGN(Prompt prompt, BuildPrompt(model, request, file, std::move(history), room));
  HEARTH_TRY(ShapeAnswer(request, prompt, generation));
  if (model.model->cross() != nullptr) {
    HEARTH_REQUIRE(!request.has_conversation(),
                   "model '{}' reads each text anew, and keeps no conversation", model.name);
    generation.source = std::exchange(prompt.tokens, {info.start_token});
    HEARTH_ASSIGN(spec.context_length, ContextBeside(*model.model, generation.source, budget));
  }
  spec.streams_calls = request.stream_tool_calls();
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
  HEARTH_ASSIGN(generation.max_tokens, MaxTokensOf(request, info.defaults, tokens));
  if (auto& guide = generation.guided.guide;
      guide && guide->rules.at_start && !guide->reasoning_budget) {
    // Otherwise reasoning could use up the room for the answer that was demanded.
    const auto left = static_cast<int>(std::max<int64_t>(0, spec.context_length - tokens));
    guide->reasoning_budget = std::min(generation.max_tokens.value_or(left), left) / 2;
  }
  generation.prompt = std::move(prompt.tokens);
  generation.spans = std::move(prompt.spans);
  spec.encoder_inputs = {std::move(prompt.pictures), std::move(prompt.tiles)};
  spec.finish.set_dropped_turns(prompt.dropped_turns);
  spec.finish.set_dropped_tokens(prompt.dropped_tokens);
  const uint64_t heap_bytes = HeapBytes(spec, info, prompt.new_turns);
  return PreparedJob{std::move(spec), std::move(prompt.new_turns), heap_bytes};
}

}  // namespace hearth
