#include "engine/text/jinja/print.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>

#include "engine/text/jinja/budget.h"
#include "engine/text/unicode.h"

namespace hearth::jinja {
namespace {

std::string FloatText(double number, bool json) {
  if (std::isnan(number)) return json ? "NaN" : "nan";
  if (json && std::isinf(number)) return number < 0 ? "-Infinity" : "Infinity";
  std::string text = fmt::format("{}", number);
  if (text.find_first_of(".ei") == std::string::npos) text += ".0";
  return text;
}

// Writes repr(value), or with a style, JSON.
class Writer {
 public:
  Writer(const JsonStyle* json, MarkedText& output) : json_(json), output_(output) {}

  Status Write(const Value& value, int level = 0) {
    if (value.safe() && !json_) {
      output_.Append("Markup(");
      HEARTH_TRY(WriteString(*value.string()));
      output_.Append(")");
      return {};
    }
    if (value.string()) return WriteString(*value.string());
    if (value.list()) return WriteList(value, level);
    if (value.dict()) return WriteDict(*value.dict(), level);
    if (const bool* flag = value.as<bool>()) {
      output_.Append(json_ ? (*flag ? "true" : "false") : (*flag ? "True" : "False"));
    } else if (const auto* integer = value.as<int64_t>()) {
      output_.Append(std::to_string(*integer));
    } else if (const auto* real = value.as<double>()) {
      output_.Append(FloatText(*real, json_ != nullptr));
    } else if (value.as<None>()) {
      output_.Append(json_ ? "null" : "None");
    } else if (value.undefined() && !json_) {
      output_.Append("Undefined");
    } else {
      return Cannot(json_ ? "write JSON for" : "print", value);
    }
    return {};
  }

 private:
  // Empty if the character stands for itself.
  std::string Escape(uint32_t code, char quote) const {
    if (code == '\\' || code == static_cast<uint32_t>(quote))
      return {'\\', static_cast<char>(code)};
    if (code >= ' ' && code < 0x7F) return "";
    if (code == '\n' || code == '\r' || code == '\t') {
      return code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    }
    if (!json_) {
      if (IsPrintable(code)) return "";
      if (code <= 0xFF) return fmt::format("\\x{:02x}", code);
      return code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
    }
    if (code == '\b' || code == '\f') return code == '\b' ? "\\b" : "\\f";
    if (code >= ' ' && !json_->ensure_ascii) return "";
    if (code <= 0xFFFF) return fmt::format("\\u{:04x}", code);
    return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
  }

  Status WriteString(const MarkedText& string) {
    const std::string_view text = string.text();
    const bool prefers_double = text.find('\'') != text.npos && text.find('"') == text.npos;
    const std::string_view quote = json_ || prefers_double ? "\"" : "'";
    output_.Append(quote);
    size_t done = 0;
    for (size_t offset = 0; offset < text.size();) {
      const Utf8Character character = CharacterAt(text, offset);
      if (const std::string escape = Escape(character.code, quote[0]); !escape.empty()) {
        output_.Append(string, done, offset);
        output_.Append(escape, string.AnyMarked(offset, offset + 1));
        HEARTH_TRY(CheckStringSize(output_.size()));
        done = offset + character.size;
      }
      offset += character.size;
    }
    output_.Append(string, done, text.size());
    output_.Append(quote);
    return {};
  }

  Status BreakLine(int level) {
    if (json_ && json_->indent) output_.Append("\n");
    for (int i = 0; i < level && json_ && json_->indent && output_.size() <= kMaxTextBytes; ++i) {
      output_.Append(*json_->indent);
    }
    return CheckStringSize(output_.size());
  }

  Status StartItem(size_t index, int level) {
    if (index > 0) output_.Append(json_ ? json_->item_separator : MarkedText(", "));
    return BreakLine(level + 1);
  }

  Status WriteList(const Value& list, int level) {
    const Items& items = *list.list();
    const bool is_tuple = !json_ && list.list_kind() == ListKind::kTuple;
    output_.Append(is_tuple ? "(" : "[");
    for (size_t i = 0; i < items.size(); ++i) {
      HEARTH_TRY(StartItem(i, level));
      HEARTH_TRY(Write(items[i], level + 1));
    }
    if (!items.empty()) HEARTH_TRY(BreakLine(level));
    output_.Append(!is_tuple ? "]" : items.size() == 1 ? ",)" : ")");
    return {};
  }

  Status WriteKey(const Value& key) {
    if (!json_ || key.string()) return Write(key);
    if (!key.number() && !key.as<None>()) return Cannot("write a JSON key for", key);
    output_.Append("\"");
    HEARTH_TRY(Write(key));
    output_.Append("\"");
    return {};
  }

  Status WriteDict(const Entries& entries, int level) {
    std::vector<const Entries::value_type*> order;
    order.reserve(entries.size());
    const bool sorts = json_ && json_->sort_keys;
    for (const auto& entry : entries) {
      if (sorts && !entry.first.string()) return Cannot("sort keys that include", entry.first);
      order.push_back(&entry);
    }
    if (sorts) {
      std::ranges::sort(
          order, {}, [](auto* entry) -> auto& { return entry->first.string()->text(); });
    }
    output_.Append("{");
    for (size_t i = 0; i < order.size(); ++i) {
      HEARTH_TRY(StartItem(i, level));
      HEARTH_TRY(WriteKey(order[i]->first));
      output_.Append(json_ ? json_->key_separator : MarkedText(": "));
      HEARTH_TRY(Write(order[i]->second, level + 1));
    }
    if (!order.empty()) HEARTH_TRY(BreakLine(level));
    output_.Append("}");
    return {};
  }

  const JsonStyle* json_;
  MarkedText& output_;
};

Failure UnknownFormat(std::string_view field) {
  return Fail(ErrorCode::kUnsupported, "the format {} is not implemented, or has no value", field);
}

}  // namespace

Status Print(const Value& value, MarkedText& output) {
  if (value.string()) {
    output.Append(*value.string());
  } else if (!value.undefined()) {
    HEARTH_TRY(Writer(nullptr, output).Write(value));
  }
  return CheckStringSize(output.size());
}

Result<MarkedText> ToText(const Value& value) {
  MarkedText text;
  HEARTH_TRY(Print(value, text));
  return text;
}

Status PrintEscaped(const Value& value, MarkedText& output) {
  if (value.safe()) return Print(value, output);
  constexpr std::string_view kReserved = "&<>'\"";
  constexpr std::string_view kEntities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  HEARTH_ASSIGN(const MarkedText source, ToText(value));
  const std::string_view text = source.text();
  size_t done = 0;
  for (size_t at; (at = text.find_first_of(kReserved, done)) != text.npos; done = at + 1) {
    output.Append(source, done, at);
    output.Append(kEntities[kReserved.find(text[at])], source.AnyMarked(at, at + 1));
    HEARTH_TRY(CheckStringSize(output.size()));
  }
  output.Append(source, done, text.size());
  return CheckStringSize(output.size());
}

Result<MarkedText> ToJson(const Value& value, const JsonStyle& style) {
  MarkedText text;
  HEARTH_TRY(Writer(&style, text).Write(value));
  return text;
}

Result<Value> FormatPercent(const Value& format, std::span<const Value> values) {
  const auto print = format.safe() ? PrintEscaped : Print;
  const MarkedText& source = *format.string();
  const std::string_view text = source.text();
  MarkedText result;
  size_t done = 0;
  for (size_t at; (at = text.find('%', done)) != text.npos; done = at + 2) {
    const std::string_view field = text.substr(at, 2);
    result.Append(source, done, field == "%%" ? at + 1 : at);
    if (field == "%%") continue;
    if (values.empty() || !(field == "%s" || (field == "%d" && values[0].as<int64_t>()))) {
      return UnknownFormat(field.substr(0, ValidUtf8Prefix(field)));
    }
    HEARTH_TRY(print(values[0], result));
    values = values.subspan(1);
  }
  if (!values.empty()) return Fail(ErrorCode::kInvalidArgument, "a format has too many values");
  result.Append(source, done, text.size());
  return StringLike(format, std::move(result));
}

Result<Value> FormatBraces(const Value& format, std::span<const Value> values,
                           const Entries& named) {
  const auto print = format.safe() ? PrintEscaped : Print;
  const MarkedText& source = *format.string();
  const std::string_view text = source.text();
  MarkedText result;
  size_t done = 0;
  size_t next_value = 0;
  for (size_t at; (at = text.find_first_of("{}", done)) != text.npos;) {
    const bool is_doubled = at + 1 < text.size() && text[at + 1] == text[at];
    result.Append(source, done, is_doubled ? at + 1 : at);
    done = at + 2;
    if (is_doubled) continue;
    const size_t close = text.find('}', at);
    if (close == at || close == text.npos) return UnknownFormat(text.substr(at, 1));
    const std::string_view name = text.substr(at + 1, close - at - 1);
    size_t index = name.empty() ? next_value++ : values.size();
    const bool is_index = std::from_chars(name.begin(), name.end(), index).ptr == name.end();
    const Value* value = is_index && index < values.size() ? &values[index] : Find(named, name);
    if (value == nullptr) return UnknownFormat(text.substr(at, close + 1 - at));
    HEARTH_TRY(print(*value, result));
    done = close + 1;
  }
  result.Append(source, done, text.size());
  return StringLike(format, std::move(result));
}

}  // namespace hearth::jinja
