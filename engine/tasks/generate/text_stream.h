// The text of a generation, released as soon as nothing can take it back.
//
//   if (stream.Push(token, text)) ...  // A stop string has ended the text.
//   stream.Finish(text);
//
// What is appended is whole UTF-8 characters, and never part of a stop string that then completes.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/base/result.h"
#include "engine/base/token.h"
#include "engine/tasks/generate/answer_parser.h"
#include "engine/text/detokenizer.h"

namespace hearth {

// They bound the work for each token. OpenAI's API allows four stop strings.
inline constexpr size_t kMaxStopStrings = 64;
inline constexpr size_t kMaxStopStringBytes = 1024;

Status CheckStopStrings(std::span<const std::string> stop_strings);

class TextStream {
 public:
  // `stop_strings` have passed CheckStopStrings. See Detokenizer for `continues_text`. With
  // `reasoning`, a parser without calls, they count only in what it takes for the answer's text.
  TextStream(const Tokenizer& tokenizer, bool continues_text, std::vector<std::string> stop_strings,
             std::optional<AnswerParser> reasoning = std::nullopt);

  // True if a stop string is now complete. All that precedes it has then been appended, and the
  // stream is finished.
  bool Push(TokenId token, std::string& text);

  // Appends what was held back. True if that completed a stop string.
  bool Finish(std::string& text);

 private:
  bool PassReasoning(size_t seen, bool last, std::string& text);
  bool CutAtStopString(std::string& text);
  size_t LongestUnfinishedStop() const;

  Detokenizer detokenizer_;
  std::vector<std::string> stop_strings_;
  std::optional<AnswerParser> reasoning_;  // Until the answer's text begins.
  std::string held_;
  bool finished_ = false;
};

}  // namespace hearth
