// Formats values as Python does. Each function fails rather than exceed the limit on a text's size.
#pragma once

#include <optional>
#include <span>

#include "engine/base/result.h"
#include "engine/text/jinja/value.h"
#include "engine/text/marked_text.h"

namespace hearth::jinja {

// Appends str(value).
Status Print(const Value& value, MarkedText& output);
Result<MarkedText> ToText(const Value& value);

// As Print, but escapes HTML unless `value` is safe.
Status PrintEscaped(const Value& value, MarkedText& output);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<MarkedText> indent;
  MarkedText item_separator{", "};
  MarkedText key_separator{": "};
};

// json.dumps
Result<MarkedText> ToJson(const Value& value, const JsonStyle& style);

// The % operator, for %s, %d and %%. `format` is a string; a safe one escapes the values.
Result<Value> FormatPercent(const Value& format, std::span<const Value> values);

// As FormatPercent, but str.format, for {}, {0} and {name}.
Result<Value> FormatBraces(const Value& format, std::span<const Value> values,
                           const Entries& named);

}  // namespace hearth::jinja
