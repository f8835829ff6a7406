#include <algorithm>
#include <charconv>
#include <cmath>

#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/operators.h"
#include "engine/text/jinja/print.h"
#include "engine/text/jinja/strings.h"

namespace hearth::jinja {
namespace {

Result<Value> String(const Value& value, const Arguments&) {
  HEARTH_ASSIGN(MarkedText text, ToText(value));
  return StringLike(value, std::move(text));
}

template <auto kPrint>
Result<Value> Safe(const Value& value, const Arguments&) {
  MarkedText text;
  HEARTH_TRY(kPrint(value, text));
  return Value::Safe(std::move(text));
}

template <Case kTarget>
Result<Value> CaseFilter(const Value& value, const Arguments&) {
  HEARTH_ASSIGN(const MarkedText text, ToText(value));
  // Jinja builds a title from pieces, which leaves a plain string.
  return StringLike(kTarget == Case::kTitleFilter ? Value() : value, ChangeCase(text, kTarget));
}

Result<Value> Trim(const Value& value, const Arguments& arguments) {
  HEARTH_ASSIGN(const Value string, String(value, arguments));
  return CallMethod("strip", string, {arguments.budget, arguments.positional});
}

Result<Value> ReplaceAll(const Value& value, const Arguments& arguments) {
  HEARTH_ASSIGN(const Value from, String(arguments[0], arguments));
  HEARTH_ASSIGN(const Value to, String(arguments[1], arguments));
  HEARTH_ASSIGN(MarkedText text, ToText(value));
  return CallMethod("replace", Value::String(std::move(text)),
                    {arguments.budget, {from, to, arguments[2]}});
}

Result<Value> Format(const Value& value, const Arguments& arguments) {
  if (!arguments.named.empty()) {
    return Fail(ErrorCode::kUnsupported, "the filter format is not implemented for keywords");
  }
  HEARTH_ASSIGN(const Value format, String(value, arguments));
  return FormatPercent(format, arguments.positional);
}

// A string, or a number of spaces.
Result<MarkedText> Indentation(const Value& width, Budget& budget) {
  if (width.string()) return *width.string();
  HEARTH_ASSIGN(const Value spaces, Arithmetic("*", Value::String(" "), width, budget));
  return *spaces.string();
}

Result<Value> Indent(const Value& value, const Arguments& arguments) {
  if (!value.string()) return Cannot("indent", value);
  HEARTH_ASSIGN(
      const MarkedText indentation,
      Indentation(arguments[0].undefined() ? Value::Integer(4) : arguments[0], arguments.budget));
  MarkedText source = *value.string();
  source.Append("\n");
  HEARTH_ASSIGN(const Items lines, SplitLines(source));
  MarkedText text;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) text.Append("\n");
    if (i == 0 ? arguments[1].truthy() : lines[i].truthy() || arguments[2].truthy()) {
      text.Append(indentation);
    }
    HEARTH_TRY(Print(lines[i], text));
  }
  return StringLike(value, std::move(text));
}

Result<Value> Json(const Value& value, const Arguments& arguments) {
  JsonStyle style{.ensure_ascii = arguments[0].truthy(), .sort_keys = arguments[3].truthy()};
  if (!arguments[1].absent()) {
    HEARTH_ASSIGN(style.indent, Indentation(arguments[1], arguments.budget));
    style.item_separator = MarkedText(",");
  }
  if (!arguments[2].absent()) {
    const Items* pair = arguments[2].list();
    if (pair == nullptr || pair->size() != 2) return Cannot("separate JSON by", arguments[2]);
    HEARTH_ASSIGN(style.item_separator, ToText(pair->front()));
    HEARTH_ASSIGN(style.key_separator, ToText(pair->back()));
  }
  HEARTH_ASSIGN(MarkedText text, ToJson(value, style));
  return Value::String(std::move(text));
}

Result<Value> Default(const Value& value, const Arguments& arguments) {
  if (!value.undefined() && (value.truthy() || !arguments[1].truthy())) return value;
  return arguments.positional.empty() ? Value::String("") : arguments[0];
}

template <class Number>
std::optional<Number> Parse(const Value& value) {
  if (!value.string()) return std::nullopt;
  const MarkedText stripped = Strip(*value.string(), nullptr, Ends::kBoth);
  std::string_view text = stripped.text();
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

Result<Value> Float(const Value& value, const Arguments& arguments) {
  if (value.undefined()) return Cannot("make a number of", value);
  if (const auto number = value.string() ? Parse<double>(value) : value.number()) {
    return Value::Of(*number);
  }
  return arguments[0].undefined() ? Value::Of(0.0) : arguments[0];
}

Result<Value> Int(const Value& value, const Arguments& arguments) {
  if (value.undefined()) return Cannot("make a number of", value);
  if (const auto integer = value.string() ? Parse<int64_t>(value) : value.integer()) {
    return Value::Integer(*integer);
  }
  const std::optional<double> real = value.string() ? Parse<double>(value) : value.number();
  if (!real || !std::isfinite(*real)) {
    return arguments[0].undefined() ? Value::Integer(0) : arguments[0];
  }
  if (std::abs(*real) < 0x1p63) return Value::Integer(static_cast<int64_t>(*real));
  return Fail(ErrorCode::kUnsupported, "an integer does not fit in 64 bits");
}

Result<Value> Abs(const Value& value, const Arguments& arguments) {
  return Arithmetic(value.number() < 0 ? "-" : "+", Value::Integer(0), value, arguments.budget);
}

constexpr Builtin kScalarFilters[] = {
    {"abs", "", Abs},
    {"capitalize", "", CaseFilter<Case::kCapitalized>},
    {"d", "default_value boolean", Default, true},
    {"default", "default_value boolean", Default, true},
    {"e", "", Safe<PrintEscaped>},
    {"escape", "", Safe<PrintEscaped>},
    {"float", "default", Float},
    {"format", "*", Format},
    {"indent", "width first blank", Indent},
    {"int", "default", Int},
    {"lower", "", CaseFilter<Case::kLower>},
    {"replace", "old new count", ReplaceAll},
    {"safe", "", Safe<Print>},
    {"string", "", String},
    {"title", "", CaseFilter<Case::kTitleFilter>},
    {"tojson", "ensure_ascii indent separators sort_keys", Json},
    {"trim", "chars", Trim},
    {"upper", "", CaseFilter<Case::kUpper>},
};

}  // namespace

std::span<const Builtin> ScalarFilters() { return kScalarFilters; }

}  // namespace hearth::jinja
