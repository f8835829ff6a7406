// Text as a model writes it, with its special tokens. Each stands as a *code*: four bytes in the
// pattern of UTF-8, but past its range. So no ordinary text can pass for a special token.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/result.h"
#include "engine/base/token.h"

namespace hearth {

class Tokenizer;

inline constexpr size_t kTokenCodeBytes = 4;

constexpr bool StartsTokenCode(char byte) { return static_cast<uint8_t>(byte) >= 0xF5; }
bool HasTokenCode(std::string_view text);
std::string WithoutTokenCodes(std::string_view text);

// Empty for an id too high to have one.
std::string TokenCode(TokenId id);

std::string WithTokenCodes(const Tokenizer& tokenizer, std::span<const TokenId> ids);
Result<std::vector<TokenId>> EncodeWithTokenCodes(const Tokenizer& tokenizer,
                                                  std::string_view text);

}  // namespace hearth
