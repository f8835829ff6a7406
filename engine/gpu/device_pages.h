// KV pages and states in a GPU's memory. The host can map them, so forking, saving and restoring a
// sequence work as on the CPU. A block's id is its address on the device.
//
// Drivers allow only a few thousand allocations, so blocks of one size share a buffer. Thread-safe.
#pragma once

#include <list>
#include <mutex>

#include "engine/gpu/driver.h"
#include "engine/state/page_pool.h"

namespace hearth::gpu {

class DevicePages final : public BlockAllocator {
 public:
  explicit DevicePages(Driver& driver) : driver_(driver) {}

  Result<KvBlock> Allocate(size_t bytes) override;
  void Free(const KvBlock& block) override;
  // Where the host's view is not cached, these two wait for the device to do the reading.
  Status Copy(const std::byte* from, std::byte* to, size_t bytes) override;
  Status Read(std::span<const std::byte* const> from, std::span<std::byte> copy) override;

  // Of all the buffers, and of the blocks in them that are free.
  uint64_t held_bytes() const;
  uint64_t spare_bytes() const;

 private:
  struct Chunk {
    std::unique_ptr<DeviceBuffer> buffer;
    size_t block_bytes;
    std::vector<size_t> free_offsets;
  };

  // It stays for as long as the caller holds the block.
  const DeviceBuffer& BufferOf(const std::byte* mapped) const;

  Driver& driver_;
  mutable std::mutex mutex_;
  std::list<Chunk> chunks_;
  uint64_t held_bytes_ = 0;
  uint64_t used_bytes_ = 0;
};

}  // namespace hearth::gpu
