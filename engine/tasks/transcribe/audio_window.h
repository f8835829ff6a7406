// One window of audio on its way to tokens, a short step at a time.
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
  const Language* language = nullptr;  // Null detects it, if the model has languages.
  bool translate = false;
  bool timestamps = true;
  std::vector<TokenId> prompt;  // Text that is taken to have come before.
};

class AudioWindow {
 public:
  // `model`, `pages` and what `context` points to must outlast it.
  static Result<std::unique_ptr<AudioWindow>> Start(const SpeechModel& model, WindowTask task,
                                                    std::span<const float> samples, bool closes,
                                                    const OpContext& context, PagePool& pages);

  // A node of the encoder, a part of the cross-attention's KV, or a token.
  Status Step();

  // Set once it is done.
  const std::optional<WindowResult>& result() const { return result_; }
  const Language* language() const { return task_.language; }
  bool sure_of_speech() const;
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
  std::optional<float> no_speech_;  // Its probability.

  // Of the current attempt.
  int attempt_ = 0;
  std::vector<TokenId> unfed_;
  int fed_ = 0;
  std::vector<TokenId> tokens_;  // The prompt and `chosen_`.
  int final_length_ = 0;         // Of `tokens_`.
  std::optional<LogitProcessor> processor_;
  std::vector<TokenId> chosen_;
  double log_probability_ = 0;

  std::optional<WindowResult> result_;
};

}  // namespace hearth
