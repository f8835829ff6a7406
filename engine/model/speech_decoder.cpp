#include "engine/model/speech_decoder.h"

namespace hearth {

Result<SpeechDecoder> SpeechDecoder::Create(const std::shared_ptr<const Model>& model,
                                            Tensor encoder_output, const OpContext& context,
                                            PagePool& pages) {
  SpeechDecoder speech;
  if (model->cross() == nullptr) {
    speech.decoder_ =
        CreateGenericSpeechDecoder(*model->speech(), std::move(encoder_output), context);
    return speech;
  }
  const KvType type = model->info().kv_type;
  HEARTH_ASSIGN(speech.writer_, StartCrossKv(*model, std::move(encoder_output), type, context));
  HEARTH_ASSIGN(speech.decoder_, CreateDecoder(model, *context.threads,
                                               {.step_rows = kSpeechStepRows,
                                                .logit_rows = 1,
                                                .kernel_set = std::string(context.kernels->name),
                                                .gpu = context.gpu}));
  speech.cross_kv_.emplace(pages, model->cross()->Layout(type));
  return speech;
}

Result<std::span<float>> SpeechDecoder::Feed(KvSequence& sequence,
                                             std::span<const TokenId> tokens) const {
  const StepEntry entry{&sequence, tokens, 1, cross_kv_ ? &*cross_kv_ : nullptr};
  return decoder_->Step({&entry, 1});
}

size_t WindowPageBytes(const SpeechModel& model) {
  if (!model.fused) return 0;
  const KvType type = model.generation.kv_type;
  return model.fused->Layout(type).MostBytes(kEncoderPositions, kPassRows) +
         model.fused->decoder.Layout(type).MostBytes(model.generation.context_length,
                                                     kSpeechStepRows);
}

}  // namespace hearth
