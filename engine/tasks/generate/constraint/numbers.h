// Grammar rules for the numbers in a range.
#pragma once

#include <limits>

#include "engine/tasks/generate/constraint/grammar.h"

namespace hearth {

struct NumberBound {
  long double value;
  bool excluded = false;
};

struct NumberRange {
  NumberBound low{-std::numeric_limits<long double>::infinity()};
  NumberBound high{std::numeric_limits<long double>::infinity()};
};

// The integers from `low` to `high`, written with `digits` digits.
Rule PaddedIntegers(Grammar& grammar, int low, int high, int digits);

// JSON numbers in the range, without an exponent. Integers have up to 18 digits. Numbers with a
// fraction have up to 15, which a double can tell apart.
Rule NumbersIn(Grammar& grammar, const NumberRange& range, bool only_integers);

}  // namespace hearth
