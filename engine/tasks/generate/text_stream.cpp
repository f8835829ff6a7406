#include "engine/tasks/generate/text_stream.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "engine/base/find_text.h"
#include "engine/text/token_codes.h"
#include "engine/text/tokenizer.h"
#include "engine/text/unicode.h"

namespace hearth {

Status CheckStopStrings(std::span<const std::string> stop_strings) {
  if (stop_strings.size() > kMaxStopStrings) {
    return Fail(ErrorCode::kInvalidArgument, "there are {} stop strings; the limit is {}",
                stop_strings.size(), kMaxStopStrings);
  }
  for (const std::string& stop : stop_strings) {
    if (stop.empty() || stop.size() > kMaxStopStringBytes) {
      return Fail(ErrorCode::kInvalidArgument, "a stop string has {} bytes, but must have 1 to {}",
                  stop.size(), kMaxStopStringBytes);
    }
    HEARTH_TRY(CheckUtf8(stop, "a stop string"));
  }
  return {};
}

TextStream::TextStream(const Tokenizer& tokenizer, bool continues_text,
                       std::vector<std::string> stop_strings, std::optional<AnswerParser> parser)
    : tokenizer_(&tokenizer),
      detokenizer_(tokenizer, continues_text),
      stop_strings_(std::move(stop_strings)),
      parser_(std::move(parser)) {}

// The answer's text goes to `held_`, and all else to `parts`.
void TextStream::Parse(std::string_view written, bool last, AnswerParts& parts) {
  if (!parser_) {
    held_ += written;
    return;
  }
  std::swap(held_, parts.text);
  parser_->Push(written, last, parts);
  parser_->TakeTurn();
  std::swap(held_, parts.text);
}

bool TextStream::Push(TokenId token, AnswerParts& parts) {
  std::string written;
  detokenizer_.Push(token, written);
  if (parser_ && tokenizer_->TokenBytes(token).empty() && parser_->Knows(TokenCode(token))) {
    detokenizer_.Flush(written);
    written += TokenCode(token);
  }
  Parse(written, /*last=*/false, parts);
  if (!stop_strings_.empty()) {
    // Stopping makes provisional text final, so a stop string counts there too.
    const size_t settled = held_.size();
    if (!parser_ || parser_->passes_text()) held_ += detokenizer_.Provisional();
    if (CutAtStopString(parts.text)) return true;
    held_.resize(settled);
  }
  const size_t free = held_.size() - LongestUnfinishedStop();
  parts.text.append(held_, 0, free);
  held_.erase(0, free);
  return false;
}

bool TextStream::Finish(AnswerParts& parts) {
  if (std::exchange(finished_, true)) return false;
  std::string written;
  detokenizer_.Flush(written);
  Parse(written, /*last=*/true, parts);
  if (CutAtStopString(parts.text)) return true;
  parts.text += held_;
  return false;
}

bool TextStream::CutAtStopString(std::string& text) {
  size_t first = std::string::npos;
  for (const std::string& stop : stop_strings_) {
    const size_t at = FindText(held_, stop);
    if (at < first) stop_string_ = stop;
    first = std::min(first, at);
  }
  if (first == std::string::npos) return false;
  text.append(held_, 0, first);
  finished_ = true;
  return true;
}

size_t TextStream::LongestUnfinishedStop() const {
  size_t longest = 0;
  for (const std::string_view stop : stop_strings_) {
    for (size_t size = std::min(stop.size() - 1, held_.size()); size > longest; --size) {
      if (held_.ends_with(stop.substr(0, size))) longest = size;
    }
  }
  return longest;
}

}  // namespace hearth
