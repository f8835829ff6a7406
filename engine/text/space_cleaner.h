// What transformers' clean_up_tokenization_spaces does to decoded text, on a stream: it drops the
// spaces before punctuation and English contractions.
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace hearth {

class SpaceCleaner {
 public:
  // Returns the text that nothing later can change, which is all of it if `last`.
  std::string Push(std::string text, bool last);

  bool holds_text() const;

 private:
  static constexpr std::array<std::string_view, 10> kPatterns = {
      " .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"};

  // Each pattern is replaced in what the one before it leaves, and holds a possible beginning.
  std::array<std::string, kPatterns.size()> held_;
};

}  // namespace hearth
