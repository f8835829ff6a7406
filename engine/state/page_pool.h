// The KV memory of every model in a process, under one limit.
//
// Pages are allocated on demand, and returned to the system when their last reference is dropped.
// Thread-safe. The pool and the allocators must outlive their pages.
#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>

#include "engine/base/memory.h"
#include "engine/base/result.h"

namespace hearth {

// A page, or a state.
struct KvBlock {
  std::byte* data;
  size_t size;
  uint64_t id;  // By which its device finds it. No two blocks of an allocator have the same.
};

using KvPage = std::shared_ptr<const KvBlock>;

// Memory other than the host's, which the host can still map. It may read there very slowly.
class BlockAllocator {
 public:
  virtual ~BlockAllocator() = default;

  // The block is zeroed.
  virtual Result<KvBlock> Allocate(size_t bytes) = 0;
  virtual void Free(const KvBlock& block) = 0;
  // `from` and `to` are mapped addresses within its blocks. Read fails if the device is lost.
  virtual Status Copy(const std::byte* from, std::byte* to, size_t bytes) = 0;
  // Fills `copy` with pieces of equal size, one from each address.
  virtual Status Read(std::span<const std::byte* const> from, std::span<std::byte> copy) = 0;
};

class PagePool {
 public:
  explicit PagePool(uint64_t limit_bytes = std::numeric_limits<uint64_t>::max(),
                    Buffer::Relief relief = nullptr)
      : limit_bytes_(limit_bytes), relief_(std::move(relief)) {}

  // Fails with kResourceExhausted past the limit. Without an allocator, the memory is the host's.
  Result<KvPage> Allocate(size_t page_bytes, BlockAllocator* allocator = nullptr);

  uint64_t limit_bytes() const { return limit_bytes_; }
  uint64_t used_bytes() const { return used_bytes_; }

 private:
  const uint64_t limit_bytes_;
  const Buffer::Relief relief_;
  std::atomic<uint64_t> used_bytes_ = 0;
};

}  // namespace hearth
