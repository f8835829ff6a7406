// Errors as values.
//
//   Result<int> Size(const Path& path) {
//     HEARTH_ASSIGN(const std::string text, ReadFile(path));
//     if (text.empty()) return Fail(ErrorCode::kBadFile, "{} is empty", path.string());
//     return text.size();
//   }
//
// A message names the cause and, where there is one, the remedy. It starts in lower case and has no
// full stop, so that callers can put context before it.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <utility>

namespace hearth {

enum class ErrorCode {
  kInvalidArgument,  // The caller asked for something that makes no sense.
  kNotFound,
  kAlreadyExists,
  kPermissionDenied,
  kBadFile,      // Truncated, damaged or in another format.
  kUnsupported,  // Well formed, but Hearth does not implement it.
  kContextOverflow,
  kResourceExhausted,  // Memory, disk, or a stated limit.
  kNumerical,          // The model produced values that are not finite.
  kIo,
  kDevice,  // A GPU failed, or cannot take the work. The CPU could still do it.
  kInternal,
};

struct Error {
  ErrorCode code = ErrorCode::kInternal;
  std::string message;
};

template <class T>
using Result = tl::expected<T, Error>;
using Status = Result<void>;
using Failure = tl::unexpected<Error>;

template <class... Args>
Failure Fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  return Failure(Error{code, fmt::format(format, std::forward<Args>(args)...)});
}

// The same error, as "CONTEXT: message".
inline Failure InContext(std::string_view context, const Error& error) {
  return Fail(error.code, "{}: {}", context, error.message);
}

}  // namespace hearth

// Returns the error of `expression`, if it has one.
#define HEARTH_TRY(expression)                                    \
  do {                                                            \
    if (auto hearth_status = (expression); !hearth_status)        \
      return ::hearth::Failure(std::move(hearth_status.error())); \
  } while (false)

// Returns kInvalidArgument unless `condition` holds. The other arguments are the message, for fmt.
#define HEARTH_REQUIRE(condition, ...)                                                 \
  do {                                                                                 \
    if (!(condition)) return ::hearth::Fail(ErrorCode::kInvalidArgument, __VA_ARGS__); \
  } while (false)

// Assigns the value of `expression` to `target`, which may be a declaration, or returns its error.
#define HEARTH_ASSIGN(target, expression) \
  HEARTH_ASSIGN_VIA(HEARTH_JOIN(hearth_result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): a declaration cannot stand in parentheses.
#define HEARTH_ASSIGN_VIA(result, target, expression)               \
  auto result = (expression);                                       \
  if (!result) return ::hearth::Failure(std::move(result.error())); \
  target = std::move(*result)
// NOLINTEND(bugprone-macro-parentheses)
#define HEARTH_JOIN(a, b) HEARTH_JOIN_EXPANDED(a, b)
#define HEARTH_JOIN_EXPANDED(a, b) a##b
