#include "engine/text/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <string>

namespace hearth {
namespace {

std::string Describe(int error) {
  PCRE2_UCHAR message[256] = {};
  pcre2_get_error_message(error, message, sizeof message);
  return reinterpret_cast<const char*>(message);
}

PCRE2_SPTR Units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

}  // namespace

Result<Regex> Regex::Compile(std::string_view pattern) {
  // In Oniguruma, for which these patterns are written, ^ and $ match at every line.
  constexpr uint32_t kOptions = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(Units(pattern), pattern.size(), kOptions, &error, &offset, nullptr);
  if (code == nullptr) {
    return Fail(ErrorCode::kUnsupported, "a pattern does not compile: {} at offset {}",
                Describe(error), offset);
  }
  // Where executable memory is forbidden this fails, and PCRE2 interprets the pattern.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  Regex regex;
  regex.code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  return regex;
}

Result<std::optional<Regex::Match>> Regex::Find(std::string_view text, size_t from) const {
  thread_local const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  // Checking the whole text again for each match would be quadratic.
  const auto match = [&](uint32_t options) {
    return pcre2_match(code_.get(), Units(text), text.size(), from, PCRE2_NO_UTF_CHECK | options,
                       data.get(), nullptr);
  };
  int status = match(0);
  if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = match(PCRE2_NO_JIT);
  if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (status < 0) {
    return Fail(ErrorCode::kResourceExhausted, "the tokenizer's pattern gave up on this text: {}",
                Describe(status));
  }
  const PCRE2_SIZE* range = pcre2_get_ovector_pointer(data.get());
  return Match{range[0], range[1]};
}

}  // namespace hearth
