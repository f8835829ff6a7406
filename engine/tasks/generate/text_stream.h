// The text of a generation, released as soon as no later token can change it or make it part of a
// stop string.
//
//   if (stream.Push(token, parts)) ...  // A stop string has ended the text.
//   stream.Finish(parts);
//
// Only whole UTF-8 characters are appended, and never part of a stop string that later completes.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/base/result.h"
#include "engine/base/token.h"
#include "engine/tasks/generate/chat/answer_parser.h"
#include "engine/text/detokenizer.h"

namespace hearth {

// These limits bound the work for each token. OpenAI's API allows four stop strings.
inline constexpr size_t kMaxStopStrings = 64;
inline constexpr size_t kMaxStopStringBytes = 1024;

Status CheckStopStrings(std::span<const std::string> stop_strings);

class TextStream {
 public:
  // `stop_strings` must have passed CheckStopStrings. See Detokenizer for `continues_text`. With a
  // `parser`, stop strings match only in the answer's text, not in its reasoning or its calls.
  TextStream(const Tokenizer& tokenizer, bool continues_text, std::vector<std::string> stop_strings,
             std::optional<AnswerParser> parser = std::nullopt);

  void KeepSpaces() { detokenizer_.KeepSpaces(); }

  // True if a stop string is now complete. All that precedes it has then been appended, and the
  // stream is finished.
  bool Push(TokenId token, AnswerParts& parts);

  // Appends what was held back. True if that completed a stop string.
  bool Finish(AnswerParts& parts);

  // The one that ended the text, if any did.
  const std::string& stop_string() const { return stop_string_; }

 private:
  void Parse(std::string_view written, bool last, AnswerParts& parts);
  bool CutAtStopString(std::string& text);
  size_t LongestUnfinishedStop() const;

  const Tokenizer* tokenizer_;
  Detokenizer detokenizer_;
  std::vector<std::string> stop_strings_;
  std::optional<AnswerParser> parser_;
  std::string held_;
  std::string stop_string_;
  bool finished_ = false;
};

}  // namespace hearth
