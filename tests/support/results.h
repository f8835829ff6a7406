// GoogleTest helpers for Result<T>.
#pragma once

#include <gtest/gtest.h>

#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

#include "engine/base/result.h"

namespace hearth {

// The value of a result that the test needs. An error ends the test with its message.
template <class T>
T Must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

// The message of a result that should have failed, for EXPECT_THAT(..., HasSubstr(...)).
template <class T>
std::string MessageOf(const Result<T>& result) {
  return result ? "(no error)" : result.error().message;
}

}  // namespace hearth
