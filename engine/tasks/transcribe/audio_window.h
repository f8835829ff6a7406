// Transcribes one audio window into tokens, a short step at a time.
#pragma once

#include <memory>
#include <optional>

#include "engine/generic/generic_run.h"
#include "engine/model/speech_decoder.h"
#include "engine/tasks/generate/batcher.h"
#include "engine/tasks/transcribe/alignment.h"
#include "engine/tasks/transcribe/segments.h"
#include "engine/tasks/transcribe/token_rules.h"

namespace hearth {

struct WindowTask {
  const Language* language = nullptr;  // If null, a multilingual model detects the language.
  bool translate = false;
  bool timestamps = true;
  bool words = false;           // Asks for timed_tokens().
  std::vector<TokenId> prompt;  // Text that the model is told came before this audio.
  bool may_be_short = true;     // Whether short audio goes to the short encoder, if there is one.
  bool is_faint = false;        // Far louder sound follows, so this is probably the background.
};

class AudioWindow {
 public:
  // `pages` and what `context` points to must outlive the result. `closes` is as in WindowBounds.
  static Result<std::unique_ptr<AudioWindow>> Start(std::shared_ptr<const Model> model,
                                                    WindowTask task, std::span<const float> samples,
                                                    bool closes, const OpContext& context,
                                                    PagePool& pages);

  // Runs one node of the encoder, computes part of the cross-attention KV, decodes one token, or
  // does a part of timing the tokens.
  Status Step();

  bool done() const { return doubted_ || (result_ && !alignment_); }
  // The short encoder's result is not to be trusted, so the audio needs the whole encoder.
  bool doubted() const { return doubted_; }

  // The rest is for an audio window that is done, and not doubted.
  const WindowResult& result() const { return *result_; }
  // One for each token of the result's segments.
  std::span<const TimedToken> timed_tokens() const { return timed_tokens_; }
  const Language* language() const { return task_.language; }
  bool sure_of_speech() const;
  const Confidence& confidence() const { return confidence_; }

  size_t page_bytes() const;

 private:
  AudioWindow(std::shared_ptr<const Model> model, WindowTask task, std::span<const float> samples,
              bool closes, const OpContext& context, PagePool& pages);

  Status Encode();
  Status Listen();
  std::vector<TokenId> TaskTokens(bool timestamps) const;
  Status Prompt(KvSequence cache);
  Status Decode();
  std::span<const TokenId> Chosen() const;
  Status Conclude(bool ended);
  bool HeardNoSpeech() const;
  bool IsConvincing(bool ended) const;
  Status StartAlignment();
  Status Align();

  const std::shared_ptr<const Model> model_;
  const SpeechModel& speech_;
  const SpeechTokens& ids_;
  WindowTask task_;
  const WindowBounds bounds_;
  const Loudness loudness_;
  const bool is_short_;
  const bool drops_timestamps_;  // The model gives timestamps that the request does not want.
  const OpContext context_;
  PagePool& pages_;
  TokenRules rules_;

  std::optional<GenericRun> encoding_;
  std::optional<SpeechDecoder> decoder_;
  std::optional<Batcher> batcher_;
  std::optional<float> no_speech_;  // The probability of the "no speech" token.

  // The state of the current decoding attempt.
  int attempt_ = 0;
  std::unique_ptr<Generation> generation_;
  std::vector<float> probabilities_;  // Of each generated token.

  Confidence confidence_;
  bool doubted_ = false;
  std::optional<WindowResult> result_;
  std::optional<Alignment> alignment_;
  std::vector<TimedToken> timed_tokens_;
};

}  // namespace hearth
