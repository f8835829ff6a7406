// A speech model's Decoder, on either path, together with the audio that it listens to.
//
//   HEARTH_ASSIGN(auto speech, SpeechDecoder::Create(model, encoder_output, context, pages));
//   while (!speech.prepared()) HEARTH_TRY(speech.Prepare());
//   KvSequence sequence(pages, speech.decoder().layout());
//   HEARTH_ASSIGN(const std::span<float> logits, speech.Feed(sequence, tokens));
#pragma once

#include <memory>
#include <optional>

#include "engine/model/model.h"
#include "engine/model/speech_model.h"

namespace hearth {

// The most tokens in one step.
inline constexpr int kSpeechStepRows = 32;

class SpeechDecoder {
 public:
  // `pages` and what `context` points to must outlive the result.
  static Result<SpeechDecoder> Create(const std::shared_ptr<const Model>& model,
                                      Tensor encoder_output, const OpContext& context,
                                      PagePool& pages);

  // Each call of Prepare computes a part of the cross-attention KV.
  bool prepared() const { return !writer_ || writer_->done(); }
  Status Prepare() { return writer_->Step(*cross_kv_); }

  Decoder& decoder() const { return *decoder_; }
  // Unset on the generic path, where the decoder holds the encoder's output.
  const std::optional<KvSequence>& cross_kv() const { return cross_kv_; }

  // One step, which returns the logits after the last token.
  Result<std::span<float>> Feed(KvSequence& sequence, std::span<const TokenId> tokens) const;

 private:
  std::unique_ptr<Decoder> decoder_;
  std::optional<KvSequence> cross_kv_;
  std::unique_ptr<CrossKvWriter> writer_;
};

// It keeps one sequence's KV in tensors of its own, so its sequences hold only tokens. A step takes
// one entry. `model` must outlive it.
std::unique_ptr<Decoder> CreateGenericSpeechDecoder(const SpeechModel& model, Tensor encoder_output,
                                                    const OpContext& context);

// The most bytes of KV pages that an audio window can need.
size_t WindowPageBytes(const SpeechModel& model);

}  // namespace hearth
