#include "engine/text/space_cleaner.h"

#include <algorithm>

namespace hearth {

std::string SpaceCleaner::Push(std::string text, bool last) {
  for (size_t stage = 0; stage < kPatterns.size(); ++stage) {
    const std::string_view pattern = kPatterns[stage];
    const std::string input = std::move(held_[stage]) + text;
    text.clear();
    std::string_view rest = input;
    while (!rest.empty()) {
      if (rest.starts_with(pattern)) {
        std::ranges::remove_copy(pattern, std::back_inserter(text), ' ');
        rest.remove_prefix(pattern.size());
      } else if (!last && pattern.starts_with(rest)) {
        break;
      } else {
        text += rest.front();
        rest.remove_prefix(1);
      }
    }
    held_[stage] = rest;
  }
  return text;
}

bool SpaceCleaner::holds_text() const { return !std::ranges::all_of(held_, &std::string::empty); }

}  // namespace hearth
