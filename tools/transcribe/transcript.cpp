#include "tools/transcribe/transcript.h"

#include <fmt/core.h>

#include <cmath>
#include <span>
#include <sstream>

namespace hearth {
namespace {

constexpr const char* kVttHeader = "WEBVTT\n\n";

// On one line, since an empty one would end a cue.
std::string Trimmed(const std::string& text) {
  std::istringstream words(text);
  std::string line;
  for (std::string word; words >> word;) line += (line.empty() ? "" : " ") + word;
  return line;
}

// Rounded down, so that it does not pass the audio's end.
std::string Clock(double seconds, char point) {
  const auto ms = static_cast<int64_t>(std::floor(seconds * 1000 + 1e-6));
  return fmt::format("{:02}:{:02}:{:02}{}{:03}", ms / 3'600'000, ms / 60'000 % 60, ms / 1000 % 60,
                     point, ms % 1000);
}

std::string Escaped(const std::string& text) {
  std::string escaped;
  for (const char letter : text) {
    escaped += letter == '&'   ? "&amp;"
               : letter == '<' ? "&lt;"
               : letter == '>' ? "&gt;"
                               : std::string(1, letter);
  }
  return escaped;
}

}  // namespace

std::string Transcript::Add(const hearth_event& event) {
  const std::string text(event.text, event.text_size);
  const double start = event.segment->start_seconds, end = event.segment->end_seconds;
  ++count_;
  switch (format_) {
    case TranscriptFormat::kText: return Trimmed(text) + "\n";
    case TranscriptFormat::kSrt:
      return fmt::format("{}\n{} --> {}\n{}\n\n", count_, Clock(start, ','), Clock(end, ','),
                         Trimmed(text));
    case TranscriptFormat::kVtt:
      return fmt::format("{}{} --> {}\n{}\n\n", count_ == 1 ? kVttHeader : "", Clock(start, '.'),
                         Clock(end, '.'), Escaped(Trimmed(text)));
    case TranscriptFormat::kJson: break;
  }
  text_ += text;
  Json& described = segments_.emplace_back(
      Json{{"start", start},
           {"end", end},
           {"text", Trimmed(text)},
           {"tokens", std::vector(event.tokens, event.tokens + event.token_count)},
           {"avg_logprob", event.segment->mean_logprob},
           {"no_speech_prob", event.segment->no_speech_probability}});
  for (const hearth_word* word : std::span(event.segment->words, event.segment->word_count)) {
    described["words"].push_back({{"word", Trimmed(word->text)},
                                  {"start", word->start_seconds},
                                  {"end", word->end_seconds},
                                  {"probability", word->probability}});
  }
  return "";
}

std::string Transcript::End(const hearth_finish& finish) const {
  if (format_ == TranscriptFormat::kVtt && count_ == 0) return kVttHeader;
  if (format_ != TranscriptFormat::kJson) return "";
  return Dump({{"text", Trimmed(text_)},
               {"language", *finish.language != 0 ? Json(finish.language) : Json()},
               {"duration", finish.audio_seconds},
               {"segments", segments_}}) +
         "\n";
}

}  // namespace hearth
