#include "daemon/base/names.h"

#include <utf8proc.h>

#include <cctype>

namespace hearth {
namespace {

constexpr size_t kMaxNameBytes = 128;

bool IsVisibleUtf8(std::string_view text) {
  while (!text.empty()) {
    utf8proc_int32_t character = 0;
    const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                       std::ssize(text), &character);
    if (size < 0 || utf8proc_category(character) == UTF8PROC_CATEGORY_CC) return false;
    text.remove_prefix(size);
  }
  return true;
}

}  // namespace

Status CheckName(std::string_view what, std::string_view name) {
  if (!name.empty() && name.size() <= kMaxNameBytes && IsVisibleUtf8(name)) return {};
  return Fail(ErrorCode::kInvalidArgument,
              "a {} must be 1 to {} bytes of UTF-8, without control characters", what,
              kMaxNameBytes);
}

std::string Lowered(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return text;
}

std::string CanonicalRole(std::string role) {
  role = Lowered(std::move(role));
  return role == "developer" ? "system" : role;
}

}  // namespace hearth
