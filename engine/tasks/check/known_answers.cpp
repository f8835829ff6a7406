#include "engine/tasks/check/known_answers.h"

#include <algorithm>
#include <cmath>

#include "engine/kernels/kernel_set.h"
#include "engine/tensor/difference.h"

namespace hearth {
namespace {

// Enough for a product's many-row kernel, and for attention to have a choice.
constexpr int kTokens = 10;

}  // namespace

Status AnswerRun::Step(const OpContext& context) {
  if (model_->Does(Task::kGenerate)) return Generate(context);
  if (decoder_) return Decode();
  if (!run_) return StartGraph(context);
  return run_->done() ? FinishGraph(context) : run_->Step();
}

Status AnswerRun::Generate(const OpContext& context) {
  HEARTH_ASSIGN(const auto decoder, CreateDecoder(model_, *context.threads,
                                                  {.step_rows = kTokens,
                                                   .logit_rows = 1,
                                                   .kernel_set = std::string(context.kernels->name),
                                                   .memory = context.memory,
                                                   .gpu = context.gpu}));
  const DecoderLimits limits = decoder->limits();
  std::vector<TokenId> tokens(std::min({kTokens, limits.step_rows, limits.context_length}));
  for (int at = 0; at < std::ssize(tokens); ++at)
    tokens[at] = (300 + 37 * at) % limits.vocabulary_size;
  KvSequence sequence(pages_, decoder->layout());
  std::optional<KvSequence> cross_kv;
  if (model_->cross() != nullptr) {
    const ModelInfo& info = model_->info();
    tokens.resize(std::min<size_t>(tokens.size(), info.encoder_tokens));
    cross_kv.emplace(pages_, model_->cross()->Layout(info.kv_type));
    SourceEncoder encoder(*model_, tokens, info.kv_type);
    while (!encoder.done()) HEARTH_TRY(encoder.Step(context, *cross_kv));
  }
  const StepEntry entry{.sequence = &sequence,
                        .tokens = tokens,
                        .logit_rows = 1,
                        .cross_kv = cross_kv ? &*cross_kv : nullptr,
                        .adapter = model_->adapter()};
  HEARTH_ASSIGN(const std::span<const float> logits, decoder->Step({&entry, 1}));
  return Keep({&logits, 1});
}

Status AnswerRun::StartGraph(const OpContext& context) {
  const KnownAnswers& known = *model_->known_answers();
  HEARTH_ASSIGN(const GenericProgram* graph, model_->FindGraph(known.graph));
  HEARTH_REQUIRE(known.inputs.size() == graph->inputs.size(), "the known inputs do not fit");
  std::vector<NamedTensor> inputs;
  for (const Port& port : graph->inputs) {
    HEARTH_ASSIGN(Tensor tensor,
                  MakeSample(graph->values[port.value].type, known.inputs[inputs.size()],
                             inputs.size(), context.memory));
    inputs.push_back({port.name, std::move(tensor)});
  }
  HEARTH_ASSIGN(run_, GenericRun::Start(*graph, context, inputs));
  return {};
}

Status AnswerRun::FinishGraph(const OpContext& context) {
  HEARTH_ASSIGN(const auto outputs, run_->Outputs());
  run_.reset();
  if (model_->speech() != nullptr && !outputs.empty()) {
    HEARTH_ASSIGN(decoder_, SpeechDecoder::Create(model_, outputs[0].tensor, context, pages_));
    return {};
  }
  // An index or a comparison may come out otherwise for the smallest difference.
  std::vector<std::span<const float>> floats;
  for (const auto& [name, tensor] : outputs) {
    if (HeldAs(tensor.type()) == ElementType::kFloat32)
      floats.emplace_back(tensor.data<float>(), tensor.size());
  }
  return Keep(floats);
}

Status AnswerRun::Decode() {
  if (!decoder_->prepared()) return decoder_->Prepare();
  KvSequence sequence(pages_, decoder_->decoder().layout());
  const SpeechTokens& ids = model_->speech()->info.tokens;
  HEARTH_ASSIGN(const std::span<const float> logits,
                decoder_->Feed(sequence, std::array{ids.start, ids.no_timestamps}));
  HEARTH_TRY(Keep({&logits, 1}));
  decoder_.reset();
  return {};
}

Status AnswerRun::Keep(std::span<const std::span<const float>> parts) {
  size_t total = 0;
  for (const auto& part : parts) total += part.size();
  HEARTH_REQUIRE(total > 0, "the graph gives no floats");
  for (size_t answer = 0; answer < kKnownAnswers; ++answer) {
    size_t at = answer * total / kKnownAnswers;
    auto part = parts.begin();
    while (at >= part->size()) at -= (part++)->size();
    answers_.push_back((*part)[at]);
  }
  return {};
}

Status AnswerRun::Judge() const {
  const KnownAnswers& known = *model_->known_answers();
  const Shape shape = {kKnownAnswers};
  const double error =
      Compare(Tensor::Of(shape, answers_), Tensor::Of(shape, known.values)).relative_error;
  if (error <= known.tolerance) return {};
  return Fail(ErrorCode::kNumerical,
              "its answers differ from the converter's by {:.3g}, and the tolerance is {:.3g}",
              error, known.tolerance);
}

}  // namespace hearth
