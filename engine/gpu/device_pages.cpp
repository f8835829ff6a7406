#include "engine/gpu/device_pages.h"

#include <algorithm>

namespace hearth::gpu {
namespace {

constexpr size_t kChunkBytes = 4 << 20;
constexpr size_t kMostChunkBlocks = 64;

}  // namespace

Result<KvBlock> DevicePages::Allocate(size_t bytes) {
  const std::lock_guard lock(mutex_);
  // The oldest chunks are filled first, so that the newer ones can empty.
  auto chunk = std::ranges::find_if(chunks_, [&](const Chunk& each) {
    return each.block_bytes == bytes && !each.free_offsets.empty();
  });
  if (chunk == chunks_.end()) {
    const size_t blocks = std::clamp<size_t>(kChunkBytes / bytes, 1, kMostChunkBlocks);
    Chunk fresh{.block_bytes = bytes};
    HEARTH_ASSIGN(fresh.buffer, driver_.Allocate(blocks * bytes, Memory::kShared));
    std::memset(fresh.buffer->mapped, 0, fresh.buffer->size);
    for (size_t block = blocks; block-- > 0;) fresh.free_offsets.push_back(block * bytes);
    chunk = chunks_.insert(chunk, std::move(fresh));
    held_bytes_ += chunk->buffer->size;
  }
  const size_t offset = chunk->free_offsets.back();
  chunk->free_offsets.pop_back();
  used_bytes_ += bytes;
  return KvBlock{chunk->buffer->mapped + offset, bytes, chunk->buffer->address + offset};
}

void DevicePages::Free(const KvBlock& block) {
  // Also because a driver may hand the memory to another process as it is.
  std::memset(block.data, 0, block.size);
  const std::lock_guard lock(mutex_);
  const auto chunk = std::ranges::find_if(chunks_, [&](const Chunk& each) {
    return block.id - each.buffer->address < each.buffer->size;
  });
  chunk->free_offsets.push_back(block.id - chunk->buffer->address);
  used_bytes_ -= block.size;
  if (chunk->free_offsets.size() * block.size < chunk->buffer->size) return;
  held_bytes_ -= chunk->buffer->size;
  chunks_.erase(chunk);
}

const DeviceBuffer& DevicePages::BufferOf(const std::byte* mapped) const {
  const std::lock_guard lock(mutex_);
  return *std::ranges::find_if(chunks_, [&](const Chunk& each) {
            return reinterpret_cast<uintptr_t>(mapped) -
                       reinterpret_cast<uintptr_t>(each.buffer->mapped) <
                   each.buffer->size;
          })->buffer;
}

Status DevicePages::Copy(const std::byte* from, std::byte* to, size_t bytes) {
  const DeviceBuffer &source = BufferOf(from), &target = BufferOf(to);
  if (!source.is_cached)
    return driver_.Copy(source, from - source.mapped, target, to - target.mapped, bytes);
  std::memcpy(to, from, bytes);
  return {};
}

Status DevicePages::Read(const std::byte* from, std::span<std::byte> copy) {
  std::unique_ptr<DeviceBuffer> staging;
  if (const DeviceBuffer& source = BufferOf(from); !source.is_cached) {
    HEARTH_ASSIGN(staging, driver_.Allocate(copy.size(), Memory::kReadback));
    HEARTH_TRY(driver_.Copy(source, from - source.mapped, *staging, 0, copy.size()));
  }
  std::memcpy(copy.data(), staging ? staging->mapped : from, copy.size());
  return driver_.Check();
}

uint64_t DevicePages::held_bytes() const {
  const std::lock_guard lock(mutex_);
  return held_bytes_;
}

uint64_t DevicePages::spare_bytes() const {
  const std::lock_guard lock(mutex_);
  return held_bytes_ - used_bytes_;
}

}  // namespace hearth::gpu
