#include "engine/tasks/generate/chat/value_reader.h"

#include <algorithm>

#include "engine/tasks/generate/chat/markers.h"
#include "engine/text/token_codes.h"

namespace hearth {

void AppendEscaped(std::string_view text, std::string& json) {
  static const Notation kJson;
  for (const char byte : WithoutTokenCodes(text)) {
    const bool is_plain = static_cast<uint8_t>(byte) >= ' ' && byte != '"' && byte != '\\';
    json += is_plain ? std::string{byte} : kJson.Escaped(byte);
  }
}

size_t ValueReader::Read(std::string_view text, bool last, std::string& json) {
  size_t at = 0;
  for (size_t taken = 1; taken > 0 && at < text.size() && !done_; at += taken) {
    const std::string_view rest = text.substr(at);
    taken = quote_.empty() ? ReadOutside(rest, last, json) : ReadInString(rest, json);
  }
  return at;
}

size_t ValueReader::ReadInString(std::string_view text, std::string& json) {
  if (text.starts_with(quote_)) {
    json += '"';
    done_ = brackets_.empty();
    return std::exchange(quote_, "").size();
  }
  if (quote_.starts_with(text)) return 0;
  if (text[0] != '\\' || (quote_ == notation_->quote && !notation_->escapes)) {
    const size_t length = StartsTokenCode(text[0]) ? std::min(kTokenCodeBytes, text.size()) : 1;
    AppendEscaped(text.substr(0, length), json);
    return length;
  }
  if (text.size() < 2) return 0;
  json += text[1] == '\'' ? "'" : text[1] == 'x' ? "\\u00" : WithoutTokenCodes(text.substr(0, 2));
  return 2;
}

size_t ValueReader::ReadOutside(std::string_view text, bool last, std::string& json) {
  if (const size_t space = LeadingSpace(text)) return space;
  for (const std::string_view quote : {std::string_view(notation_->quote), {"\""}, {"'"}}) {
    if (!last && quote.size() > text.size() && quote.starts_with(text)) return 0;
    if (!text.starts_with(quote)) continue;
    json += '"';
    quote_ = quote;
    return quote.size();
  }
  switch (text[0]) {
    case '{':
    case '[': brackets_ += text[0]; [[fallthrough]];
    case ',': expects_key_ = brackets_.ends_with('{'); break;
    case ':': expects_key_ = false; break;
    case '}':
    case ']':
      if (!brackets_.empty()) brackets_.pop_back();
      break;
    default: return ReadWord(text, last, json);
  }
  json += text[0];
  done_ = brackets_.empty();
  return 1;
}

size_t ValueReader::ReadWord(std::string_view text, bool last, std::string& json) {
  const auto is_end = [&](char byte) {
    return expects_key_ ? byte == ':' : !IsNameCharacter(byte) && byte != '+';
  };
  const size_t length = std::ranges::find_if(text, is_end) - text.begin();
  if (length == text.size() && !last) return 0;
  const std::string_view word = text.substr(0, length);
  if (expects_key_) {
    json += '"';
    AppendEscaped(WithoutLastSpace(word), json);
    json += '"';
  } else {
    json += word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
  }
  done_ = brackets_.empty() || length == 0;
  return length;
}

}  // namespace hearth
