#include "engine/text/token_codes.h"

#include <algorithm>

#include "engine/text/tokenizer.h"

namespace hearth {
namespace {

// The numbers whose encoding starts with a byte from F5 to F7.
constexpr TokenId kFirstCode = 0x140000, kEndOfCodes = 0x200000;

size_t FindTokenCode(std::string_view text) {
  return std::ranges::find_if(text, StartsTokenCode) - text.begin();
}

}  // namespace

bool HasTokenCode(std::string_view text) { return FindTokenCode(text) < text.size(); }

std::string WithoutTokenCodes(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const size_t at = FindTokenCode(text);
    plain += text.substr(0, at);
    text.remove_prefix(std::min(text.size(), at + kTokenCodeBytes));
  }
  return plain;
}

std::string TokenCode(TokenId id) {
  if (id < 0 || id >= kEndOfCodes - kFirstCode) return "";
  const TokenId number = kFirstCode + id;
  std::string code = {static_cast<char>(0xF0 | number >> 18)};
  for (const int shift : {12, 6, 0}) code += static_cast<char>(0x80 | (number >> shift & 0x3F));
  return code;
}

std::string WithTokenCodes(const Tokenizer& tokenizer, std::span<const TokenId> ids) {
  std::string text;
  for (const TokenId id : ids) {
    const std::string_view bytes = tokenizer.TokenBytes(id);
    if (bytes.empty()) text += TokenCode(id);
    for (const char byte : bytes) text += StartsTokenCode(byte) ? '?' : byte;
  }
  return text;
}

Result<std::vector<TokenId>> EncodeWithTokenCodes(const Tokenizer& tokenizer,
                                                  std::string_view text) {
  std::vector<TokenId> ids;
  while (!text.empty()) {
    const size_t at = FindTokenCode(text);
    HEARTH_ASSIGN(const auto plain, tokenizer.Encode(MarkedText(text.substr(0, at), true)));
    ids.insert(ids.end(), plain.begin(), plain.end());
    if (at + kTokenCodeBytes > text.size()) break;
    TokenId number = text[at] & 0x07;
    for (const char byte : text.substr(at + 1, kTokenCodeBytes - 1))
      number = number << 6 | (byte & 0x3F);
    ids.push_back(number - kFirstCode);
    text.remove_prefix(at + kTokenCodeBytes);
  }
  return ids;
}

}  // namespace hearth
