// Audio of any length to segments of text, in memory that does not grow with it.
//
//   HEARTH_ASSIGN(auto transcription, Transcription::Start(model, {}, pages));
//   transcription.Append(samples);
//   transcription.EndAudio();
//   while (transcription.ready()) HEARTH_TRY(transcription.Step(context));
//   for (const Segment& segment : transcription.TakeSegments()) Show(segment.text);
//
// Unless it is live, how the audio is cut into pieces changes nothing.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/model/model.h"
#include "engine/tasks/transcribe/audio_window.h"

namespace hearth {

struct TranscriptionOptions {
  std::string language;  // "en", "pt-BR", or "auto" to detect it. Empty takes the model's default.
  bool translate = false;  // Into English.
  std::string prompt;
  bool timestamps = true;  // Without them, the last 30 seconds or less are one segment.
  bool live = false;       // A pause ends a window, so that its text need not wait.
};

struct Segment {
  double start;  // Seconds.
  double end;
  std::string text;  // With the space before it.
  std::vector<TokenId> tokens;
};

class Transcription {
 public:
  // `pages` must outlast it.
  static Result<Transcription> Start(std::shared_ptr<const Model> model,
                                     const TranscriptionOptions& options, PagePool& pages);

  // How many samples, at kSampleRate, are worth appending now.
  size_t room() const;
  void Append(std::span<const float> samples);
  void EndAudio() { ended_ = true; }

  bool ready() const;
  bool done() const { return ended_ && samples_.empty(); }

  // Only while it is ready. Every step of a window takes the same context.
  Status Step(const OpContext& context);

  // Between windows it holds nothing but audio.
  bool in_window() const { return window_ != nullptr; }
  void DropWindow() { window_.reset(); }
  size_t page_bytes() const { return window_ ? window_->page_bytes() : 0; }

  // Those that have become final.
  std::vector<Segment> TakeSegments() { return std::exchange(segments_, {}); }
  double transcribed_seconds() const;
  // Empty until speech has been heard, unless it was given.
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
  const Language* heard_language_ = nullptr;  // Of the last text, even if that may be made up.
  std::vector<float> samples_;
  int64_t passed_samples_ = 0;
  std::optional<int> pause_;
  std::optional<int> shortened_;  // What the last window asked for.
  bool ended_ = false;
  std::unique_ptr<AudioWindow> window_;
  std::vector<Segment> segments_;
};

// About what a window takes at its peak, besides the weights.
uint64_t WindowBytes(const SpeechModel& model);

}  // namespace hearth
