#include "engine/tasks/generate/constraint/char_set.h"

#include <algorithm>
#include <map>

#include "engine/text/unicode.h"

namespace hearth {
namespace {

constexpr char32_t kLastCharacter = 0x10FFFF;

constexpr std::pair<std::string_view, std::string_view> kLongCategoryNames[] = {
    {"Letter", "L"},   {"Uppercase_Letter", "Lu"}, {"Lowercase_Letter", "Ll"}, {"Mark", "M"},
    {"Number", "N"},   {"Decimal_Number", "Nd"},   {"Punctuation", "P"},       {"Symbol", "S"},
    {"Separator", "Z"}};

void Append(CharSet& set, char32_t first, char32_t last) {
  if (!set.empty() && first <= set.back().second + 1) {
    set.back().second = std::max(set.back().second, last);
  } else {
    set.emplace_back(first, last);
  }
}

}  // namespace

const CharSet& AllCharacters() {
  static const CharSet kAll = {{0, 0xD7FF}, {0xE000, kLastCharacter}};
  return kAll;
}

CharSet Normalized(CharSet ranges) {
  std::ranges::sort(ranges);
  CharSet set;
  for (const auto& [first, last] : ranges) Append(set, first, last);
  return Intersection(set, AllCharacters());
}

CharSet Intersection(const CharSet& a, const CharSet& b) {
  CharSet both;
  for (auto x = a.begin(), y = b.begin(); x != a.end() && y != b.end();) {
    const char32_t first = std::max(x->first, y->first), last = std::min(x->second, y->second);
    if (first <= last) both.emplace_back(first, last);
    ++(x->second < y->second ? x : y);
  }
  return both;
}

CharSet Inverse(const CharSet& set) {
  CharSet gaps;
  char32_t next = 0;
  for (const auto& [first, last] : set) {
    if (first > next) gaps.emplace_back(next, first - 1);
    next = last + 1;
  }
  if (next <= kLastCharacter) gaps.emplace_back(next, kLastCharacter);
  return Intersection(gaps, AllCharacters());
}

bool Contains(const CharSet& set, char32_t code) {
  const auto range = std::ranges::lower_bound(set, code, {}, &CharSet::value_type::second);
  return range != set.end() && range->first <= code;
}

std::optional<CharSet> CharactersOfCategory(std::string_view name) {
  static const auto kByCategory = [] {
    std::map<std::string_view, CharSet> sets;
    for (char32_t code = 0; code <= kLastCharacter; ++code)
      Append(sets[GeneralCategory(code)], code, code);
    return sets;
  }();
  for (const auto& [long_name, short_name] : kLongCategoryNames) {
    if (name == long_name) name = short_name;
  }
  CharSet ranges;
  for (const auto& [category, set] : kByCategory) {
    if (category.starts_with(name)) ranges.insert(ranges.end(), set.begin(), set.end());
  }
  if (name.empty() || ranges.empty()) return std::nullopt;
  return Normalized(std::move(ranges));
}

}  // namespace hearth
