#include "engine/tasks/generate/constraint/numbers.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace hearth {
namespace {

constexpr int kIntegerDigits = 18;
constexpr int kDoubleDigits = 15;

int64_t PowerOfTen(int exponent) { return exponent == 0 ? 1 : 10 * PowerOfTen(exponent - 1); }

std::string Like(std::string_view digits, char digit) {
  std::string same(digits);
  std::ranges::replace_if(
      same, [](char each) { return each != '.'; }, digit);
  return same;
}

// Both have as many digits, and any point in the same place.
Rule Between(Grammar& grammar, std::string_view low, std::string_view high) {
  const std::string zeros = Like(low, '0'), nines = Like(low, '9');
  if (low == zeros && high == nines) {
    std::vector<Rule> parts;
    for (const char each : low) parts.push_back(grammar.Bytes(each == '.' ? ".." : "09"));
    return grammar.Sequence(std::move(parts));
  }
  const auto starting = [&](int first, int last, std::string_view from, std::string_view to) {
    const std::string range = {static_cast<char>(first), static_cast<char>(last)};
    return grammar.Sequence({grammar.Bytes(range), Between(grammar, from.substr(1), to.substr(1))});
  };
  if (low[0] == high[0]) return starting(low[0], low[0], low, high);
  const bool low_is_whole = low.substr(1) == zeros.substr(1);
  const bool high_is_whole = high.substr(1) == nines.substr(1);
  std::vector<Rule> parts = {
      starting(low[0] + !low_is_whole, high[0] - !high_is_whole, zeros, nines)};
  if (!low_is_whole) parts.push_back(starting(low[0], low[0], low, nines));
  if (!high_is_whole) parts.push_back(starting(high[0], high[0], zeros, high));
  return grammar.Choice(std::move(parts));
}

// `low` and `high` count units of the last of `decimals` places, and are not negative.
Rule Magnitudes(Grammar& grammar, int64_t low, int64_t high, int decimals) {
  std::vector<Rule> lengths;
  for (int digits = decimals + 1; low <= high; ++digits) {
    const int64_t last = std::min(high, PowerOfTen(digits) - 1);
    if (low > last) continue;
    const auto written = [&](int64_t units) {
      std::string text = fmt::format("{:0{}}", units, digits);
      return decimals == 0 ? text : text.insert(digits - decimals, ".");
    };
    lengths.push_back(Between(grammar, written(low), written(last)));
    low = last + 1;
  }
  return grammar.Choice(std::move(lengths));
}

// The fewest units that a reader would take to be within the bound, or `most` + 1.
int64_t FirstWithin(const NumberBound& bound, int decimals, int64_t most) {
  const int64_t unit = PowerOfTen(decimals);
  const auto within = [&](int64_t units) {
    const long double read = decimals == 0 ? static_cast<long double>(units)
                                           : static_cast<double>(units) / static_cast<double>(unit);
    return bound.excluded ? read > bound.value : read >= bound.value;
  };
  const auto limit = static_cast<long double>(most);
  auto units = static_cast<int64_t>(std::clamp(std::floor(bound.value * unit) - 1, -limit, limit));
  while (units <= most && !within(units)) ++units;
  return units;
}

}  // namespace

Rule PaddedIntegers(Grammar& grammar, int low, int high, int digits) {
  return Between(grammar, fmt::format("{:0{}}", low, digits), fmt::format("{:0{}}", high, digits));
}

Rule NumbersIn(Grammar& grammar, const NumberRange& range, bool only_integers) {
  std::vector<Rule> positive, negative;
  for (int decimals = 0; decimals < (only_integers ? 1 : kDoubleDigits); ++decimals) {
    const int64_t most = PowerOfTen(decimals == 0 ? kIntegerDigits : kDoubleDigits) - 1;
    const int64_t low = FirstWithin(range.low, decimals, most);
    const int64_t high = -FirstWithin({-range.high.value, range.high.excluded}, decimals, most);
    positive.push_back(Magnitudes(grammar, std::max<int64_t>(low, 0), high, decimals));
    negative.push_back(Magnitudes(grammar, std::max<int64_t>(-high, 1), -low, decimals));
  }
  positive.push_back(grammar.Sequence({grammar.Literal("-"), grammar.Choice(std::move(negative))}));
  return grammar.Choice(std::move(positive));
}

}  // namespace hearth
