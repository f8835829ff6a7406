#include "engine/gpu/device_pages.h"

#include <algorithm>

namespace hearth::gpu {
namespace {

constexpr size_t kChunkBytes = 4 << 20;
constexpr size_t kMostChunkBlocks = 64;

size_t OffsetIn(const DeviceBuffer& buffer, const std::byte* mapped) {
  return mapped - buffer.mapped;
}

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
    return driver_.Copy(
        {{{&source, OffsetIn(source, from), &target, OffsetIn(target, to), bytes}}});
  std::memcpy(to, from, bytes);
  return {};
}

Status DevicePages::Read(std::span<const std::byte* const> from, std::span<std::byte> copy) {
  const size_t bytes = copy.size() / from.size();
  if (std::ranges::all_of(from, [&](const std::byte* each) { return BufferOf(each).is_cached; })) {
    for (size_t at = 0; at < from.size(); ++at) std::memcpy(&copy[at * bytes], from[at], bytes);
    return driver_.Check();
  }
  HEARTH_ASSIGN(const auto staging, driver_.Allocate(copy.size(), Memory::kReadback));
  std::vector<BufferCopy> copies;
  for (const std::byte* piece : from) {
    const DeviceBuffer& source = BufferOf(piece);
    copies.push_back(
        {&source, OffsetIn(source, piece), staging.get(), copies.size() * bytes, bytes});
  }
  HEARTH_TRY(driver_.Copy(copies));
  std::memcpy(copy.data(), staging->mapped, copy.size());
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
