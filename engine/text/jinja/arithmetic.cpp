#include <algorithm>
#include <cmath>
#include <compare>

#include "engine/base/find_text.h"
#include "engine/text/jinja/operators.h"
#include "engine/text/jinja/print.h"
#include "engine/text/unicode.h"

namespace hearth::jinja {
namespace {

Failure Mismatch(std::string_view symbol, const Value& left, const Value& right) {
  if (left.undefined() || right.undefined()) {
    return Cannot(fmt::format("apply {} to", symbol), left.undefined() ? left : right);
  }
  return Fail(ErrorCode::kInvalidArgument, "cannot apply {} to {} and {}", symbol, left.type_name(),
              right.type_name());
}

Result<Value> IntegerArithmetic(std::string_view symbol, int64_t a, int64_t b) {
  int64_t result = 0;
  bool overflows = false;
  if (symbol == "+") {
    overflows = __builtin_add_overflow(a, b, &result);
  } else if (symbol == "-") {
    overflows = __builtin_sub_overflow(a, b, &result);
  } else if (symbol == "*") {
    overflows = __builtin_mul_overflow(a, b, &result);
  } else if (symbol == "**") {
    // Past 64, only the exponent's parity can matter to a result that fits.
    result = 1;
    for (int64_t i = std::min(b, 64 + b % 2); i > 0; --i) {
      overflows |= __builtin_mul_overflow(result, a, &result);
    }
  } else if (b == -1) {  // Dividing the lowest integer by this would trap.
    overflows = symbol == "//" && __builtin_sub_overflow(0, a, &result);
  } else {
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    result = symbol == "//" ? a / b - rounded_up : a % b + (rounded_up ? b : 0);
  }
  if (overflows) return Fail(ErrorCode::kUnsupported, "an integer does not fit in 64 bits");
  return Value::Integer(result);
}

double FloatArithmetic(std::string_view symbol, double a, double b) {
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "/") return a / b;
  if (symbol == "**") return std::pow(a, b);
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return symbol == "%" ? remainder : std::round((a - remainder) / b);
}

Result<Value> Repeat(const Value& value, int64_t times) {
  if (!value.truthy()) return value;
  const auto count = static_cast<size_t>(std::clamp<int64_t>(times, 0, kMaxValueWeight));
  if (value.string()) {
    HEARTH_TRY(CheckStringSize(count * value.string()->size()));
    MarkedText text;
    for (size_t i = 0; i < count; ++i) text.Append(*value.string());
    return StringLike(value, std::move(text));
  }
  HEARTH_TRY(CheckItemCount(count * std::max<size_t>(value.list()->size(), 1)));
  Items items;
  for (size_t i = 0; i < count; ++i) {
    items.insert(items.end(), value.list()->begin(), value.list()->end());
  }
  return Value::List(std::move(items), value.list_kind());
}

Result<Value> Calculate(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "~" || (symbol == "+" && left.string() && right.string())) {
    const bool safe = symbol == "+" && (left.safe() || right.safe());
    const auto print = safe ? PrintEscaped : Print;
    MarkedText text;
    HEARTH_TRY(print(left, text));
    HEARTH_TRY(print(right, text));
    return safe ? Value::Safe(std::move(text)) : Value::String(std::move(text));
  }
  const std::optional<int64_t> left_integer = left.integer();
  const std::optional<int64_t> right_integer = right.integer();
  if (const auto a = left.number(), b = right.number(); a && b) {
    if (*b == 0 && (symbol == "/" || symbol == "//" || symbol == "%")) {
      return Fail(ErrorCode::kInvalidArgument, "division by zero");
    }
    if (left_integer && right_integer && symbol != "/" && (symbol != "**" || *b >= 0)) {
      return IntegerArithmetic(symbol, *left_integer, *right_integer);
    }
    return Value::Of(FloatArithmetic(symbol, *a, *b));
  }
  if (symbol == "+" && left.list() && right.list()) {
    Items items = *left.list();
    items.insert(items.end(), right.list()->begin(), right.list()->end());
    return Value::List(std::move(items), left.list_kind());
  }
  if (symbol == "*") {
    if ((left.string() || left.list()) && right_integer) return Repeat(left, *right_integer);
    if ((right.string() || right.list()) && left_integer) return Repeat(right, *left_integer);
  }
  if (symbol == "%" && left.string()) {
    const bool is_tuple = right.list() && right.list_kind() == ListKind::kTuple;
    return FormatPercent(left, is_tuple ? *right.list() : Items{right});
  }
  return Mismatch(symbol, left, right);
}

Result<bool> Contains(const Value& container, const Value& item) {
  if (container.undefined()) return false;
  if (container.list()) return std::ranges::count(*container.list(), item) != 0;
  if (container.dict()) return Find(*container.dict(), item) != nullptr;
  if (!container.string() || !item.string()) return Mismatch("in", item, container);
  return FindText(container.string()->text(), item.string()->text()) != std::string_view::npos;
}

Result<std::partial_ordering> Order(std::string_view symbol, const Value& left,
                                    const Value& right) {
  if (const auto a = left.integer(), b = right.integer(); a && b) return *a <=> *b;
  if (const auto a = left.number(), b = right.number(); a && b) return *a <=> *b;
  if (left.string() && right.string()) return left.string()->text() <=> right.string()->text();
  return Mismatch(symbol, left, right);
}

}  // namespace

Result<Value> Arithmetic(std::string_view symbol, const Value& left, const Value& right,
                         Budget& budget) {
  HEARTH_ASSIGN(Value result, Calculate(symbol, left, right));
  // The items of a new list are shared, not copied.
  HEARTH_TRY(budget.Spend(result.list() ? result.list()->size() * sizeof(Value) : result.weight()));
  return result;
}

Result<bool> Compare(std::string_view symbol, const Value& left, const Value& right,
                     Budget& budget) {
  if (symbol.ends_with("in")) {
    // Against each key or item, the work is at most that of the lighter of the two.
    const size_t count = right.dict()   ? right.dict()->size()
                         : right.list() ? right.list()->size()
                                        : 0;
    HEARTH_TRY(budget.Spend(right.string() ? right.weight() : count * left.weight()));
    HEARTH_ASSIGN(const bool found, Contains(right, left));
    return found == (symbol == "in");
  }
  const size_t keys = left.dict() && right.dict() ? left.dict()->size() : 0;
  HEARTH_TRY(budget.Spend(std::min(left.weight(), right.weight()) + keys * keys));
  if (symbol == "==" || symbol == "!=") return (left == right) == (symbol == "==");
  HEARTH_ASSIGN(const std::partial_ordering order, Order(symbol, left, right));
  return (symbol[0] == '<' ? std::is_lt(order) : std::is_gt(order)) ||
         (symbol.ends_with('=') && std::is_eq(order));
}

}  // namespace hearth::jinja
