#include "engine/runtime/run_model.h"

#include <algorithm>

#include "engine/kernels/kernel_set.h"
#include "engine/runtime/graph_run.h"

namespace hearth {
namespace {

Result<Tensor> Logits(const std::shared_ptr<const Model>& model, const OpContext& context,
                      const Tensor& ids, const ValueObserver& observer) {
  const int64_t length = ids.dim(-1), vocabulary = model->info().vocabulary_size;
  // An observer sees whole values only if a sequence is one step.
  const int step_rows = static_cast<int>(std::min<int64_t>(length, observer ? INT32_MAX : DecoderOptions().step_rows));
  HEARTH_ASSIGN(const auto decoder,
                CreateDecoder(model, *context.threads,
                              {.step_rows = step_rows, .logit_rows = step_rows,
                               .kernel_set = std::string(context.kernels->name), .observer = observer}));
  Shape shape = ids.shape();
  shape.push_back(vocabulary);
  HEARTH_ASSIGN(Tensor logits, context.memory.Allocate(ElementType::kFloat32, shape));
  PagePool pages;
  for (int64_t start = 0; start < ids.size(); start += length) {
    KvSequence sequence(pages, decoder->page_bytes());
    for (int64_t first = start; first < start + length; first += step_rows) {
      std::vector<TokenId> tokens;
      for (int64_t at = first; at < std::min(first + step_rows, start + length); ++at) {
        tokens.push_back(static_cast<TokenId>(std::clamp<int64_t>(ids.Int(at), INT32_MIN, INT32_MAX)));
      }
      const StepEntry entry{&sequence, tokens, static_cast<int>(tokens.size())};
      HEARTH_ASSIGN(const std::span<float> rows, decoder->Step({&entry, 1}));
      std::copy(rows.begin(), rows.end(), logits.data<float>() + first * vocabulary);
    }
  }
  return logits;
}

}  // namespace

Result<std::vector<NamedTensor>> RunModel(const std::shared_ptr<const Model>& model,
                                          const OpContext& context,
                                          std::span<const NamedTensor> inputs,
                                          const ValueObserver& observer) {
  if (model->graph() != nullptr) return RunGraph(*model->graph(), context, inputs, observer);
  const ModelInfo& info = model->info();
  HEARTH_REQUIRE(inputs.size() == 1 && inputs[0].name == info.tokens_input && inputs[0].tensor.rank() > 0 &&
                     inputs[0].tensor.size() > 0 && !IsFloat(inputs[0].tensor.type()),
                 "a fused decoder takes one input, {}: integers of [batch, length]", info.tokens_input);
  HEARTH_ASSIGN(Tensor logits, Logits(model, context, inputs[0].tensor, observer));
  return std::vector<NamedTensor>{{info.logits_output, std::move(logits)}};
}

}  // namespace hearth
