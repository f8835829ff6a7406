#include "tools/gateway/base64.h"

#include <openssl/evp.h>

namespace hearth::gateway {

std::string ToBase64(Bytes bytes) {
  std::string text(4 * ((bytes.size() + 2) / 3), '=');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

std::optional<std::string> FromBase64(std::string_view text) {
  std::string digits;
  digits.reserve(text.size() + 3);
  for (const char letter : text) {
    if (letter != '=' && std::isspace(static_cast<uint8_t>(letter)) == 0)
      digits += letter == '-' ? '+' : letter == '_' ? '/' : letter;
  }
  const size_t size = digits.size() * 3 / 4;
  digits.append(-digits.size() % 4, 'A');
  std::string bytes(digits.size() / 4 * 3, '\0');
  if (EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(digits.data()),
                      static_cast<int>(digits.size())) < 0)
    return std::nullopt;
  bytes.resize(size);
  return bytes;
}

}  // namespace hearth::gateway
