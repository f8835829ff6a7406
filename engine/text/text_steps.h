// The normalizers and pre-tokenizers of a tokenizer, as a list of simple steps (see text.fbs).
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/result.h"
#include "engine/text/marked_text.h"
#include "engine/text/regex.h"

namespace hearth {

namespace text_format {
enum class StepKind : uint8_t;
enum class SplitBehavior : uint8_t;
}  // namespace text_format

struct TextStep {
  text_format::StepKind kind{};
  std::string pattern;
  std::string text;
  text_format::SplitBehavior behavior{};
  bool invert = false;
  std::string character_map;
};

class TextSteps {
 public:
  using WordSink = std::function<void(std::string_view)>;

  static Result<TextSteps> Create(std::span<const TextStep> steps);

  // Runs the steps as normalizers. Text derived from a marked character stays marked. Clears
  // `is_first` if the result no longer starts with text derived from the first character.
  Result<MarkedText> Normalize(MarkedText text, bool& is_first) const;

  // Runs the steps as pre-tokenizers, and gives each word to `sink`. `is_first` says that `text`
  // starts the whole input.
  Status SplitIntoWords(std::string_view text, bool is_first, const WordSink& sink) const {
    return RunFrom(0, text, is_first, sink);
  }

 private:
  struct Step : TextStep {
    Regex regex;  // Only for Replace and Split.
  };

  static Result<MarkedText> Rewrite(const Step& step, MarkedText text, bool& is_first);
  Status RunFrom(size_t index, std::string_view text, bool is_first, const WordSink& sink) const;
  Status Split(size_t index, std::string_view text, bool is_first, const WordSink& sink) const;

  std::vector<Step> steps_;
};

}  // namespace hearth
