#include "engine/generate/text_stream.h"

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
                       std::vector<std::string> stop_strings)
    : detokenizer_(tokenizer, continues_text), stop_strings_(std::move(stop_strings)) {}

bool TextStream::Push(TokenId token, std::string& text) {
  detokenizer_.Push(token, held_);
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
  detokenizer_.Flush(held_);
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
