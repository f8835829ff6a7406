#include "engine/tasks/generate/constraint/notation.h"

namespace hearth {

std::string Notation::Escaped(char byte) const {
  if (!escapes) return {byte};
  if (byte == '"' || byte == '\'') return (quote[0] == byte ? "\\" : "") + std::string{byte};
  const std::string quoted = Dump(std::string{byte});
  return quoted.substr(1, quoted.size() - 2);
}

std::optional<std::string> Notation::WriteKey(const std::string& key) const {
  return quotes_keys ? Write(key) : key;
}

std::optional<std::string> Notation::Write(const Json& value) const {
  if (value.is_primitive() && !value.is_string()) return Dump(value);
  std::string written;
  if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    if (!escapes && text.find(quote) != std::string::npos) return std::nullopt;
    for (const char byte : text) {
      const bool is_plain = static_cast<uint8_t>(byte) > '\'' && byte != '\\';
      written += is_plain ? std::string{byte} : Escaped(byte);
    }
    return quote + written + quote;
  }
  for (const auto& entry : value.items()) {
    const auto key = value.is_object() ? WriteKey(entry.key()) : "";
    const auto part = Write(entry.value());
    if (!key || !part) return std::nullopt;
    written += fmt::format("{}{}{}{}", written.empty() ? "" : ",", *key,
                           value.is_object() ? ":" : "", *part);
  }
  return value.is_object() ? "{" + written + "}" : "[" + written + "]";
}

}  // namespace hearth
