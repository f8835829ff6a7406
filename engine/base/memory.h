// Page-aligned buffers, rounding helpers, and this process's memory use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

#include "engine/base/result.h"

namespace hearth {

inline constexpr size_t kCacheLineBytes = 64;

template <class T>
constexpr T CeilDiv(T value, std::type_identity_t<T> unit) {
  return (value + unit - 1) / unit;
}

template <class T>
constexpr T RoundUp(T value, std::type_identity_t<T> unit) {
  return CeilDiv(value, unit) * unit;
}

// Zeroed, page-aligned memory straight from the kernel. It is resident only where it is touched,
// and goes back to the system when freed, which the heap does not promise.
class Buffer {
 public:
  // Frees some memory and returns true, or returns false if there is none to free.
  using Relief = std::function<bool()>;

  static Result<Buffer> Allocate(size_t bytes);
  // Retries for as long as `relief`, which may be null, frees memory.
  static Result<Buffer> Allocate(size_t bytes, const Relief& relief);

  Buffer() = default;
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Buffer();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

// This process's resident anonymous memory (RssAnon).
uint64_t PrivateMemoryBytes();

}  // namespace hearth
