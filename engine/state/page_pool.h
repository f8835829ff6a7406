// The KV memory of every model in a process, under one limit.
//
// Pages are allocated on demand, and returned to the system when their last reference is dropped.
// Thread-safe. The pool must outlive its pages.
#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>

#include "engine/base/memory.h"
#include "engine/base/result.h"

namespace hearth {

using KvPage = std::shared_ptr<const Buffer>;

class PagePool {
 public:
  explicit PagePool(uint64_t limit_bytes = std::numeric_limits<uint64_t>::max(),
                    Buffer::Relief relief = nullptr)
      : limit_bytes_(limit_bytes), relief_(std::move(relief)) {}

  // Fails with kResourceExhausted past the limit.
  Result<KvPage> Allocate(size_t page_bytes);

  uint64_t limit_bytes() const { return limit_bytes_; }
  uint64_t used_bytes() const { return used_bytes_; }

 private:
  const uint64_t limit_bytes_;
  const Buffer::Relief relief_;
  std::atomic<uint64_t> used_bytes_ = 0;
};

}  // namespace hearth
