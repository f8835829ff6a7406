#include "engine/tasks/generate/constraint/numbers.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

namespace hearth {
namespace {

constexpr int kIntegerDigits = 18;
constexpr int kDoubleDigits = 15;

constexpr int64_t PowerOfTen(int exponent) {
  return exponent == 0 ? 1 : 10 * PowerOfTen(exponent - 1);
}

constexpr int64_t kTooManyUnits = PowerOfTen(kIntegerDigits);

// Numbers without a sign, in units of their last decimal place.
class Magnitudes {
 public:
  Magnitudes(Grammar& grammar, int decimals, int64_t step, bool only_fractions, Effort& effort)
      : grammar_(grammar),
        effort_(effort),
        decimals_(decimals),
        step_(step),
        only_fractions_(only_fractions) {}

  Rule Between(int64_t low, int64_t high) {
    std::vector<Rule> lengths;
    for (int digits = decimals_ + 1; low <= high; ++digits) {
      const int64_t last = std::min(high, PowerOfTen(digits) - 1);
      if (low > last) continue;
      if (const std::optional<Rule> rule = Digits(digits, low, last, 0)) lengths.push_back(*rule);
      low = last + 1;
    }
    return grammar_.Choice(std::move(lengths));
  }

 private:
  // The last `count` digits: from `low` to `high`, and leaving `remainder` when divided by the
  // step.
  std::optional<Rule> Digits(int count, int64_t low, int64_t high, int64_t remainder) {
    if (low + ((remainder - low) % step_ + step_) % step_ > high) return std::nullopt;
    if (count == 0) return nothing_;
    const auto [entry, added] = rules_.try_emplace({count, low, high, remainder});
    if (!added || !effort_.Spend(8) || grammar_.is_too_large()) return entry->second;
    const int64_t unit = PowerOfTen(count - 1);
    std::map<Rule, std::string> digits_before;
    for (int64_t digit = low / unit; digit <= high / unit; ++digit) {
      if (only_fractions_ && count == 1 && digit == 0) continue;
      const int64_t start = digit * unit;
      const std::optional<Rule> rest =
          Digits(count - 1, std::max<int64_t>(low - start, 0), std::min(high - start, unit - 1),
                 ((remainder - start) % step_ + step_) % step_);
      if (rest) digits_before[*rest].append(2, static_cast<char>('0' + digit));
    }
    std::vector<Rule> parts;
    for (const auto& [rest, digits] : digits_before) {
      std::vector<Rule> sequence = {grammar_.Bytes(digits), rest};
      if (count == decimals_) sequence.insert(sequence.begin(), grammar_.Bytes(".."));
      parts.push_back(grammar_.Sequence(std::move(sequence)));
    }
    return entry->second = parts.size() == 1 ? parts[0] : grammar_.Choice(std::move(parts));
  }

  Grammar& grammar_;
  Effort& effort_;
  const int decimals_;
  const int64_t step_;
  const bool only_fractions_;
  const Rule nothing_ = grammar_.Sequence({});
  std::map<std::tuple<int, int64_t, int64_t, int64_t>, std::optional<Rule>> rules_;
};

// The multiples of `step` that `decimals` places can write are those of the result, in units of the
// last place. A result too large for any number but 0 is capped.
int64_t StepInUnits(const Decimal& step, int decimals) {
  if (decimals <= step.decimals)
    return step.units / std::gcd(step.units, PowerOfTen(step.decimals - decimals));
  const int64_t factor = PowerOfTen(decimals - step.decimals);
  return step.units > kTooManyUnits / factor ? kTooManyUnits : step.units * factor;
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

void NumberRange::RaiseLow(const NumberBound& bound) { low = std::max(low, bound); }

void NumberRange::LowerHigh(const NumberBound& bound) {
  if (bound.value < high.value || (bound.value == high.value && bound.excluded)) high = bound;
}

bool NumberRange::Contains(long double number) const {
  return (low.excluded ? number > low.value : number >= low.value) &&
         (high.excluded ? number < high.value : number <= high.value);
}

bool NumberRange::is_empty() const {
  return low.value > high.value || (low.value == high.value && !Contains(low.value));
}

std::optional<Decimal> Decimal::Of(long double number) {
  if (std::abs(number) >= kTooManyUnits) return std::nullopt;
  if (std::floor(number) == number) return Decimal{static_cast<int64_t>(number)};
  char text[sizeof "-0." + kIntegerDigits - 1];
  const auto [end, error] =
      std::to_chars(text, std::end(text), static_cast<double>(number), std::chars_format::fixed);
  if (error != std::errc()) return std::nullopt;
  Decimal decimal{0, static_cast<int>(end - std::find(text, end, '.')) - 1};
  std::from_chars(text, std::remove(text, end, '.'), decimal.units);
  if (decimal.decimals > kIntegerDigits) return std::nullopt;
  return decimal;
}

bool Decimal::IsMultipleOf(const Decimal& step) const {
  return units % StepInUnits(step, decimals) == 0;
}

std::optional<Decimal> Decimal::CommonMultiple(const Decimal& other) const {
  const int places = std::min(decimals, other.decimals);
  const int64_t a = StepInUnits(*this, places), b = StepInUnits(other, places);
  if (a / std::gcd(a, b) >= kTooManyUnits / b) return std::nullopt;
  return Decimal{std::lcm(a, b), places};
}

Rule NumbersIn(Grammar& grammar, const NumberSet& set, Effort& effort) {
  const NumberRange& range = set.range;
  // Past a step's own decimals there could only be zeros. One is allowed, as in 10.0.
  const int most_decimals = !set.has_fractions ? 0
                            : set.step ? std::clamp(set.step->decimals, 1, kDoubleDigits - 1)
                                       : kDoubleDigits - 1;
  std::vector<Rule> positive, negative;
  for (int decimals = set.has_integers ? 0 : 1; decimals <= most_decimals; ++decimals) {
    const int64_t most = PowerOfTen(decimals == 0 ? kIntegerDigits : kDoubleDigits) - 1;
    const int64_t low = FirstWithin(range.low, decimals, most);
    const int64_t high = -FirstWithin({-range.high.value, range.high.excluded}, decimals, most);
    Magnitudes magnitudes(grammar, decimals, set.step ? StepInUnits(*set.step, decimals) : 1,
                          !set.has_integers, effort);
    positive.push_back(magnitudes.Between(std::max<int64_t>(low, 0), high));
    negative.push_back(magnitudes.Between(std::max<int64_t>(-high, 1), -low));
  }
  positive.push_back(grammar.Sequence({grammar.Literal("-"), grammar.Choice(std::move(negative))}));
  return grammar.Choice(std::move(positive));
}

}  // namespace hearth
