// Sets of Unicode characters.
#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace hearth {

// Inclusive ranges. Except as the argument of Normalized, they are sorted and do not touch.
using CharSet = std::vector<std::pair<char32_t, char32_t>>;

// Every character that UTF-8 can hold, which leaves out the surrogates.
const CharSet& AllCharacters();

CharSet Normalized(CharSet ranges);
CharSet Intersection(const CharSet& a, const CharSet& b);
CharSet Inverse(const CharSet& set);
bool Contains(const CharSet& set, char32_t code);

// The characters of a general category, such as L, Lu or Letter.
std::optional<CharSet> CharactersOfCategory(std::string_view name);

}  // namespace hearth
