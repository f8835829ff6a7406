// Jinja's tests: what follows `is`.
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/operators.h"

namespace hearth::jinja {
namespace {

template <auto kHolds>
constexpr Builtin Unary(std::string_view name) {
  return {name, "",
          [](const Value& value, const Arguments&) -> Result<Value> {
            return Value::Of(static_cast<bool>(kHolds(value)));
          },
          true};
}

template <char... kSymbol>
constexpr Builtin Comparison(std::string_view name) {
  return {name, "other",
          [](const Value& value, const Arguments& arguments) -> Result<Value> {
            const char symbol[] = {kSymbol..., '\0'};
            HEARTH_ASSIGN(const bool holds, Compare(symbol, value, arguments[0], arguments.budget));
            return Value::Of(holds);
          },
          true};
}

Result<Value> LeavesRemainder(const Value& value, const Value& divisor, int remainder,
                              Budget& budget) {
  HEARTH_ASSIGN(const Value left, Arithmetic("%", value, divisor, budget));
  return Value::Of(left == Value::Integer(remainder));
}

template <int kRemainder>
Result<Value> HasParity(const Value& value, const Arguments& arguments) {
  return LeavesRemainder(value, Value::Integer(2), kRemainder, arguments.budget);
}

Result<Value> IsDivisibleBy(const Value& value, const Arguments& arguments) {
  return LeavesRemainder(value, arguments[0], 0, arguments.budget);
}

// Templates use it to tell true, false and none from values that only equal them.
Result<Value> IsSameAs(const Value& value, const Arguments& arguments) {
  const Value& other = arguments[0];
  if (value.list() || value.dict()) {
    return Value::Of(value.list() == other.list() && value.dict() == other.dict());
  }
  return Value::Of(value.type_name() == other.type_name() && value == other);
}

// An undefined value has a length and items too.
bool IsIterable(const Value& v) { return v.string() || v.list() || v.dict() || v.undefined(); }
bool IsSequence(const Value& v) { return IsIterable(v) && v.list_kind() != ListKind::kGenerator; }
bool IsCallable(const Value& v) { return v.as<Function>() || v.as<Macro>() || v.undefined(); }
bool IsDefined(const Value& v) { return !v.undefined(); }
bool IsMapping(const Value& v) { return v.dict() != nullptr; }
bool IsNumber(const Value& v) { return v.number().has_value(); }
bool IsString(const Value& v) { return v.string() != nullptr; }

template <class T>
bool Is(const Value& v) {
  return v.as<T>() != nullptr;
}

template <bool kValue>
bool IsExactly(const Value& v) {
  return Is<bool>(v) && *v.as<bool>() == kValue;
}

constexpr Builtin kTests[] = {
    Unary<Is<bool>>("boolean"),
    Unary<IsCallable>("callable"),
    Unary<IsDefined>("defined"),
    Unary<IsExactly<false>>("false"),
    Unary<Is<double>>("float"),
    Unary<Is<int64_t>>("integer"),
    Unary<IsIterable>("iterable"),
    Unary<IsMapping>("mapping"),
    Unary<Is<None>>("none"),
    Unary<IsNumber>("number"),
    Unary<IsSequence>("sequence"),
    Unary<IsString>("string"),
    Unary<IsExactly<true>>("true"),
    Unary<Is<Undefined>>("undefined"),
    Comparison<'=', '='>("=="),
    Comparison<'=', '='>("eq"),
    Comparison<'=', '='>("equalto"),
    Comparison<'!', '='>("!="),
    Comparison<'!', '='>("ne"),
    Comparison<'<'>("<"),
    Comparison<'<'>("lt"),
    Comparison<'<'>("lessthan"),
    Comparison<'<', '='>("<="),
    Comparison<'<', '='>("le"),
    Comparison<'>'>(">"),
    Comparison<'>'>("gt"),
    Comparison<'>'>("greaterthan"),
    Comparison<'>', '='>(">="),
    Comparison<'>', '='>("ge"),
    Comparison<'i', 'n'>("in"),
    {"divisibleby", "num", IsDivisibleBy},
    {"even", "", HasParity<0>},
    {"odd", "", HasParity<1>},
    {"sameas", "other", IsSameAs},
};

}  // namespace

std::span<const Builtin> Tests() { return kTests; }

}  // namespace hearth::jinja
