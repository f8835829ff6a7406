#include "engine/tasks/generate/text_stream.h"

#include <algorithm>
#include <string_view>
#include <utility>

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
                       std::vector<std::string> stop_strings, std::optional<AnswerParser> reasoning)
    : detokenizer_(tokenizer, continues_text), stop_strings_(std::move(stop_strings)) {
  if (!stop_strings_.empty()) reasoning_ = std::move(reasoning);
}

// Releases what is known to precede the answer's text. True once that has begun.
bool TextStream::PassReasoning(size_t seen, bool last, std::string& text) {
  if (!reasoning_) return true;
  const AnswerParts parts = reasoning_->Push(std::string_view(held_).substr(seen), last);
  if (!last && parts.text.empty() && parts.reasoning.empty()) return false;
  const size_t before = held_.size() - std::min(held_.size(), parts.text.size());
  text.append(held_, 0, before);
  held_.erase(0, before);
  if (!parts.text.empty()) reasoning_.reset();
  return !reasoning_;
}

bool TextStream::Push(TokenId token, std::string& text) {
  const size_t seen = held_.size();
  detokenizer_.Push(token, held_);
  if (!PassReasoning(seen, /*last=*/false, text)) return false;
  if (!stop_strings_.empty()) {
    // Stopping makes provisional text final, so a stop string counts there too.
    const size_t settled = held_.size();
    held_ += detokenizer_.Provisional();
    if (CutAtStopString(text)) return true;
    held_.resize(settled);
  }
  const size_t free = held_.size() - LongestUnfinishedStop();
  text.append(held_, 0, free);
  held_.erase(0, free);
  return false;
}

bool TextStream::Finish(std::string& text) {
  if (std::exchange(finished_, true)) return false;
  const size_t seen = held_.size();
  detokenizer_.Flush(held_);
  PassReasoning(seen, /*last=*/true, text);
  if (CutAtStopString(text)) return true;
  text += held_;
  return false;
}

bool TextStream::CutAtStopString(std::string& text) {
  size_t first = std::string::npos;
  for (const std::string& stop : stop_strings_) first = std::min(first, FindText(held_, stop));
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
