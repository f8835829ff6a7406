// The exception that a route throws to refuse a request, and helpers that throw it. The router
// catches it, and answers in the route's dialect.
#pragma once

#include <cmath>
#include <stdexcept>

#include "engine/base/json.h"
#include "ipc/client/hearth.hpp"

namespace hearth::gateway {

struct ApiError : std::runtime_error {
  ApiError(int status, const std::string& message, std::string code = "", std::string param = "")
      : std::runtime_error(message),
        status(status),
        code(std::move(code)),
        param(std::move(param)) {}

  static ApiError Invalid(const std::string& param, const std::string& problem) {
    return {400, param + " " + problem, "invalid_value", param};
  }

  static ApiError Of(const client::Error& error) {
    switch (error.code) {
      case HEARTH_ERROR_NOT_FOUND: return {404, error.message, "model_not_found", "model"};
      case HEARTH_ERROR_PERMISSION_DENIED: return {403, error.message};
      case HEARTH_ERROR_CONTEXT_OVERFLOW: return {400, error.message, "context_length_exceeded"};
      case HEARTH_ERROR_INVALID_ARGUMENT:
      case HEARTH_ERROR_UNSUPPORTED: return {400, error.message};
      case HEARTH_ERROR_RESOURCE_EXHAUSTED: return {429, error.message, "resource_exhausted"};
      case HEARTH_ERROR_UNAVAILABLE: return {503, error.message};
      default: return {500, error.message};
    }
  }

  int status;
  std::string code;
  std::string param;
};

template <class T>
T Unwrap(client::Result<T> result) {
  if (!result) throw ApiError::Of(result.error());
  return std::move(*result);
}

// For results of the gateway's own parsing, where a failure is the request's fault.
template <class T>
T Unwrap(Result<T> result) {
  if (!result) throw ApiError(400, result.error().message);
  return std::move(*result);
}

// Returns nothing if the member is absent or null, and throws if it has the wrong type.
template <class T>
std::optional<T> Optional(const Json& object, const char* key) {
  const Json& value = Field(object, key);
  if (value.is_null()) return std::nullopt;
  if constexpr (std::is_same_v<T, std::string>) {
    if (!value.is_string()) throw ApiError::Invalid(key, "must be a string");
  } else if constexpr (std::is_same_v<T, bool>) {
    if (!value.is_boolean()) throw ApiError::Invalid(key, "must be true or false");
  } else if constexpr (std::is_integral_v<T>) {
    // Some clients write every number with a point.
    const bool converts = value.is_number_integer() ||
                          (value.is_number() && std::abs(value.get<double>()) <= INT32_MAX);
    if (!converts || Json(value.get<T>()) != value)
      throw ApiError::Invalid(key, "must be an integer, and not so large");
  } else if (!value.is_number()) {
    throw ApiError::Invalid(key, "must be a number");
  }
  return value.get<T>();
}

template <class T>
T Required(const Json& object, const char* key) {
  if (std::optional<T> value = Optional<T>(object, key)) return std::move(*value);
  throw ApiError(400, std::string(key) + " is missing", "missing_required_parameter", key);
}

// An absent or null member is an empty array.
inline const Json& ArrayAt(const Json& object, const char* key) {
  const Json& list = Field(object, key);
  if (!list.is_null() && !list.is_array()) throw ApiError::Invalid(key, "must be an array");
  return list;
}

// For members whose being ignored would give another answer than was asked for. They may be null,
// false, empty or `neutral`.
inline void RefuseUnsupported(const Json& object, std::initializer_list<const char*> keys,
                              const Json& neutral = {}) {
  for (const char* key : keys) {
    const Json& value = Field(object, key);
    const auto* text = value.get_ptr<const std::string*>();
    if (value == neutral || (text != nullptr ? text->empty() : value.empty() || value == false))
      continue;
    throw ApiError(400, std::string(key) + " is not implemented", "unsupported_parameter", key);
  }
}

}  // namespace hearth::gateway
