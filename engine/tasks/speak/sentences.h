// Cuts a text into sentences while it is still arriving.
//
//   SentenceSplitter splitter;
//   HEARTH_TRY(splitter.Append("It is 3.5 km, Dr. Lee. Tu", /*last=*/false));
//   splitter.Next();  // "It is 3.5 km, Dr. Lee."
//   splitter.Next();  // Nothing yet.
//
// The sentences do not depend on how the text was divided among the calls to Append.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/base/result.h"

namespace hearth {

// About 20 seconds of speech. A longer sentence is cut at a comma or a space, since a voice's
// memory and its time to the first sound grow with the length.
inline constexpr size_t kMaxSentenceBytes = 320;

class SentenceSplitter {
 public:
  // `text` may end within a character, unless it is the last. Fails if it is not UTF-8.
  Status Append(std::string_view text, bool last);

  // The next sentence whose end is certain, without the white space around it.
  std::optional<std::string> Next();

  bool done() const { return ended_ && start_ == text_.size(); }

 private:
  std::string text_;
  size_t start_ = 0;    // Of the next sentence.
  size_t checked_ = 0;  // The bytes of `text_` that are known to be whole characters.
  size_t dropped_ = 0;  // The bytes of the whole text that came before `text_`.
  bool ended_ = false;
};

}  // namespace hearth
