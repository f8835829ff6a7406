// Grammar rules for the numbers in a range.
#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <optional>

#include "engine/tasks/generate/constraint/effort.h"
#include "engine/tasks/generate/constraint/grammar.h"

namespace hearth {

struct NumberBound {
  long double value;
  bool excluded = false;

  auto operator<=>(const NumberBound&) const = default;
};

struct NumberRange {
  NumberBound low{-std::numeric_limits<long double>::infinity()};
  NumberBound high{std::numeric_limits<long double>::infinity()};

  void RaiseLow(const NumberBound& bound);
  void LowerHigh(const NumberBound& bound);
  bool Contains(long double number) const;
  bool is_bounded() const { return *this != NumberRange(); }
  bool is_empty() const;

  auto operator<=>(const NumberRange&) const = default;
};

// A number as it is written: units / 10^decimals.
struct Decimal {
  int64_t units;
  int decimals = 0;

  // Of the shortest text that reads as `number`. Unset if that has over 18 digits.
  static std::optional<Decimal> Of(long double number);

  bool IsMultipleOf(const Decimal& step) const;
  // Unset if it has over 18 digits.
  std::optional<Decimal> CommonMultiple(const Decimal& other) const;

  auto operator<=>(const Decimal&) const = default;
};

struct NumberSet {
  NumberRange range;
  std::optional<Decimal> step;  // They are its multiples.
  bool has_integers = true;
  bool has_fractions = true;

  auto operator<=>(const NumberSet&) const = default;
};

// JSON numbers of the set, without an exponent. Integers have up to 18 digits. Numbers with a
// fraction have up to 15, which a double can tell apart.
Rule NumbersIn(Grammar& grammar, const NumberSet& set, Effort& effort);

}  // namespace hearth
