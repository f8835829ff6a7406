#include "engine/model/run_model.h"

#include <algorithm>
#include <cmath>

#include "engine/fused/plan/cross_kv_writer.h"
#include "engine/generic/generic_run.h"
#include "engine/kernels/kernel_set.h"
#include "engine/model/speech_model.h"

namespace hearth {
namespace {

Result<Tensor> Logits(const std::shared_ptr<const Model>& model, const OpContext& context,
                      const Tensor& ids, const Tensor* encoder_output,
                      const ValueObserver& observer) {
  const int64_t length = ids.dim(-1), vocabulary = model->info().vocabulary_size;
  // An observer sees whole values only if a sequence is one step.
  const int step_rows = static_cast<int>(
      std::min<int64_t>(length, observer ? INT32_MAX : DecoderOptions().step_rows));
  HEARTH_ASSIGN(const auto decoder, CreateDecoder(model, *context.threads,
                                                  {.step_rows = step_rows,
                                                   .logit_rows = step_rows,
                                                   .kernel_set = std::string(context.kernels->name),
                                                   .observer = observer,
                                                   .gpu = context.gpu}));
  Shape shape = ids.shape();
  shape.push_back(vocabulary);
  HEARTH_ASSIGN(Tensor logits, context.memory.Allocate(ElementType::kFloat32, shape));
  PagePool pages;
  std::optional<KvSequence> cross_kv;
  if (encoder_output != nullptr) {
    const KvType type = model->info().kv_type;
    HEARTH_ASSIGN(const auto writer, StartCrossKv(*model, *encoder_output, type, context));
    cross_kv.emplace(pages, model->cross()->Layout(type));
    while (!writer->done()) HEARTH_TRY(writer->Step(*cross_kv));
  }
  for (int64_t start = 0; start < ids.size(); start += length) {
    KvSequence sequence(pages, decoder->layout());
    sequence.BeginPrompt(length);
    for (int64_t first = start; first < start + length; first += step_rows) {
      std::vector<TokenId> tokens;
      for (int64_t at = first; at < std::min(first + step_rows, start + length); ++at) {
        tokens.push_back(
            static_cast<TokenId>(std::clamp<int64_t>(ids.Int(at), INT32_MIN, INT32_MAX)));
      }
      const StepEntry entry{&sequence, tokens, static_cast<int>(tokens.size()),
                            cross_kv ? &*cross_kv : nullptr};
      HEARTH_ASSIGN(const std::span<float> rows, decoder->Step({&entry, 1}));
      if (std::ranges::any_of(rows, [](float logit) { return std::isnan(logit); })) {
        return Fail(ErrorCode::kNumerical,
                    "the model produced logits that are not numbers; if its keys or values pass "
                    "float16's range, convert it with --quant f32");
      }
      std::copy(rows.begin(), rows.end(), logits.data<float>() + first * vocabulary);
    }
  }
  return logits;
}

bool IsImplied(const Tensor& x) {
  bool ones = true, positions = x.rank() > 0;
  for (int64_t at = 0; at < x.size(); ++at) {
    ones = ones && x.Number(at) == 1;
    positions = positions && x.Number(at) == static_cast<double>(at % x.dim(-1));
  }
  return ones || positions;
}

}  // namespace

bool NamesFusedDecoder(const Model& model, std::string_view graph) {
  return graph.empty() ? model.fused() != nullptr
                       : graph == kSpeechDecoderGraph && model.cross() != nullptr;
}

Result<std::vector<NamedTensor>> RunModel(const std::shared_ptr<const Model>& model,
                                          std::string_view graph, const OpContext& context,
                                          std::span<const NamedTensor> inputs,
                                          const ValueObserver& observer) {
  if (!NamesFusedDecoder(*model, graph)) {
    HEARTH_ASSIGN(const GenericProgram* found, model->FindGraph(graph));
    return RunGenericProgram(*found, context, inputs, observer);
  }
  const ModelInfo& info = model->info();
  const Tensor *ids = nullptr, *encoder_output = nullptr;
  for (const auto& [name, tensor] : inputs) {
    if (model->cross() != nullptr && encoder_output == nullptr && tensor.rank() == 3) {
      encoder_output = &tensor;
      continue;
    }
    if (name == info.tokens_input) ids = &tensor;
    HEARTH_REQUIRE(name == info.tokens_input || IsImplied(tensor),
                   "input {} is not an empty past, a mask of ones or positions from 0, which a "
                   "fused decoder assumes",
                   name);
  }
  HEARTH_REQUIRE(ids != nullptr && ids->rank() > 0 && ids->size() > 0 && !IsFloat(ids->type()),
                 "a fused decoder takes {}: integers of [batch, length]", info.tokens_input);
  HEARTH_ASSIGN(Tensor logits, Logits(model, context, *ids, encoder_output, observer));
  return std::vector<NamedTensor>{{info.logits_output, std::move(logits)}};
}

}  // namespace hearth
