#include "tools/transcribe/transcript.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>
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
  segments_.push_back({start, end, text, {event.tokens, event.tokens + event.token_count}});
  return "";
}

std::string Transcript::End(const hearth_finish& finish) const {
  if (format_ == TranscriptFormat::kVtt && count_ == 0) return kVttHeader;
  if (format_ != TranscriptFormat::kJson) return "";
  using Json = nlohmann::ordered_json;
  std::string whole;
  Json segments = Json::array();
  for (const auto& [start, end, text, tokens] : segments_) {
    whole += text;
    segments.push_back(
        {{"start", start}, {"end", end}, {"text", Trimmed(text)}, {"tokens", tokens}});
  }
  const Json json = {{"text", Trimmed(whole)},
                     {"language", *finish.language != 0 ? Json(finish.language) : Json()},
                     {"duration", finish.audio_seconds},
                     {"segments", std::move(segments)}};
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace hearth
