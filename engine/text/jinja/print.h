// Values as Python writes them. Each function fails rather than pass the limit on a text's size.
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

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<MarkedText> indent;
  MarkedText item_separator{", "};
  MarkedText key_separator{": "};
};

// json.dumps
Result<MarkedText> ToJson(const Value& value, const JsonStyle& style);

// The % operator, for %s, %d and %%.
Result<Value> FormatPercent(const MarkedText& format, std::span<const Value> values);

// str.format, for {}, {0} and {name}.
Result<Value> FormatBraces(const MarkedText& format, std::span<const Value> values,
                           const Entries& named);

}  // namespace hearth::jinja
