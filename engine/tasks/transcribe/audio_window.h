// Transcribes one audio window into tokens, a short step at a time.
#pragma once

#include <memory>
#include <optional>

#include "engine/generic/generic_run.h"
#include "engine/tasks/generate/logit_processor.h"
#include "engine/tasks/transcribe/segments.h"
#include "engine/tasks/transcribe/token_chooser.h"
#include "engine/tasks/transcribe/window_decoder.h"

namespace hearth {

struct WindowTask {
  const Language* language = nullptr;  // If null, a multilingual model detects the language.
  bool translate = false;
  bool timestamps = true;
  std::vector<TokenId> prompt;  // Text that the model is told came before this audio.
};

class AudioWindow {
 public:
  // `model`, `pages` and what `context` points to must outlive the result. `closes` is as in
  // WindowBounds.
  static Result<std::unique_ptr<AudioWindow>> Start(const SpeechModel& model, WindowTask task,
                                                    std::span<const float> samples, bool closes,
                                                    const OpContext& context, PagePool& pages);

  // Runs one node of the encoder, computes part of the cross-attention KV, or decodes one token.
  Status Step();

  // Set once the audio window is finished.
  const std::optional<WindowResult>& result() const { return result_; }
  const Language* language() const { return task_.language; }
  bool sure_of_speech() const;
  const Confidence& confidence() const { return confidence_; }
  size_t page_bytes() const { return decoder_ ? decoder_->page_bytes() : 0; }

 private:
  AudioWindow(const SpeechModel& model, WindowTask task, std::span<const float> samples,
              bool closes, const OpContext& context, PagePool& pages);

  Status Encode();
  Status Listen();
  void Prompt();
  int FinalLength(int prompt_tokens) const;
  Status Decode();
  void Conclude(bool ended);
  bool HeardNoSpeech() const;

  const SpeechModel& model_;
  const SpeechTokens& ids_;
  WindowTask task_;
  const WindowBounds bounds_;
  const Loudness loudness_;
  const OpContext context_;
  PagePool& pages_;
  TokenChooser chooser_;

  std::optional<GenericRun> encoding_;
  std::unique_ptr<WindowDecoder> decoder_;
  bool prepared_ = false;
  std::optional<float> no_speech_;  // The probability of the "no speech" token.

  // The state of the current decoding attempt.
  int attempt_ = 0;
  std::vector<TokenId> unfed_;
  int fed_ = 0;
  std::vector<TokenId> tokens_;  // The prompt and `chosen_`.
  int final_length_ = 0;         // The length of `tokens_` at which decoding stops.
  std::optional<LogitProcessor> processor_;
  std::vector<TokenId> chosen_;
  double log_probability_ = 0;

  Confidence confidence_;
  std::optional<WindowResult> result_;
};

}  // namespace hearth
