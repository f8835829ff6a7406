// Transcribes audio of any length into segments of text, in bounded memory.
//
//   HEARTH_ASSIGN(auto transcription, Transcription::Start(model, {}, pages));
//   transcription.Append(samples);
//   transcription.EndAudio();
//   while (transcription.ready()) HEARTH_TRY(transcription.Step(context));
//   for (const Segment& segment : transcription.TakeSegments()) Show(segment.text);
//
// Unless `live` is set, the result does not depend on how the audio is split among calls of Append.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/model/model.h"
#include "engine/tasks/transcribe/audio_window.h"
#include "engine/tasks/transcribe/words.h"

namespace hearth {

struct TranscriptionOptions {
  std::string language;  // "en", "pt-BR", or "auto" to detect it. Empty takes the model's default.
  bool translate = false;  // Into English.
  std::string prompt;
  bool timestamps = true;  // If false, the last 30 seconds or less are one segment.
  bool words = false;      // Asks for Segment::words.
  bool live = false;       // A pause ends an audio window early, so that its text arrives sooner.
};

struct Segment {
  double start;  // Seconds.
  double end;
  std::string text;  // Includes its leading space.
  std::vector<TokenId> tokens;
  double window_start;
  Confidence confidence;
  std::vector<Word> words;  // Their times count from `window_start`.
};

class Transcription {
 public:
  // `pages` must outlive the result.
  static Result<Transcription> Start(std::shared_ptr<const Model> model,
                                     const TranscriptionOptions& options, PagePool& pages);

  // How many samples, at kSampleRate, are worth appending now.
  size_t room() const;
  void Append(std::span<const float> samples);
  void EndAudio() { ended_ = true; }

  bool ready() const;
  bool done() const { return ended_ && samples_.empty(); }

  // Call only while ready() is true. Every step of an audio window must pass the same context.
  Status Step(const OpContext& context);

  // Between audio windows, a transcription holds no memory but its audio.
  bool in_window() const { return window_ != nullptr; }
  void DropWindow() { window_.reset(); }
  size_t page_bytes() const { return window_ ? window_->page_bytes() : 0; }

  // Returns the segments that have become final since the last call.
  std::vector<Segment> TakeSegments() { return std::exchange(segments_, {}); }
  double transcribed_seconds() const;
  // Empty until speech has been heard, unless the language was given.
  std::string language() const;

 private:
  Transcription(std::shared_ptr<const Model> model, bool live, PagePool& pages)
      : model_(std::move(model)), live_(live), pages_(&pages) {}

  std::vector<float> FirstWindow() const;
  WindowBounds NextBounds(std::span<const float> window) const;
  void FindPause();
  void Accept(const WindowResult& result);

  std::shared_ptr<const Model> model_;
  bool live_;
  PagePool* pages_;
  WindowTask task_;
  // The language detected for the last segment, even if that segment may be made up.
  const Language* heard_language_ = nullptr;
  std::vector<float> samples_;
  int64_t passed_samples_ = 0;
  std::optional<int> pause_;
  std::optional<int> shortened_;  // The `shortened` of the last audio window's result.
  bool ended_ = false;
  std::unique_ptr<AudioWindow> window_;
  std::vector<Segment> segments_;
};

// An estimate of an audio window's peak memory, not counting the weights.
uint64_t WindowBytes(const SpeechModel& model);

}  // namespace hearth
