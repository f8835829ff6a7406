#include "engine/gpu/model_context.h"

#include <algorithm>

#include "engine/package/package.h"

namespace hearth::gpu {
namespace {

// Tensors of up to a quarter of this share buffers, since drivers allow only a few thousand.
constexpr size_t kSharedBufferBytes = 16 << 20;

}  // namespace

Result<std::unique_ptr<DeviceBuffer>> ModelContext::Allocate(size_t bytes, Memory memory,
                                                             uint64_t& counter) {
  counter += bytes;
  Result<std::unique_ptr<DeviceBuffer>> buffer =
      !make_room_ || make_room_()
          ? device_.driver().Allocate(bytes, memory)
          : Fail(ErrorCode::kDevice, "the memory budget has no room for the GPU's buffers");
  if (!buffer) counter -= bytes;
  return buffer;
}

Result<ModelContext::Lease> ModelContext::Borrow(size_t bytes, Memory memory) {
  std::ranges::sort(spare_, {}, [](const auto& each) { return each->size; });
  const auto is_of_kind = [&](const auto& each) { return each->memory == memory; };
  const auto fitting = std::ranges::find_if(
      spare_, [&](const auto& each) { return is_of_kind(each) && each->size >= bytes; });
  if (fitting != spare_.end()) {
    Lease lease(fitting->release(), {this});
    spare_.erase(fitting);
    return lease;
  }
  // The new buffer replaces one that was too small.
  if (const auto small = std::ranges::find_if(spare_, is_of_kind); small != spare_.end()) {
    working_bytes_ -= (*small)->size;
    spare_.erase(small);
  }
  HEARTH_ASSIGN(auto buffer, Allocate(bytes, memory, working_bytes_));
  return Lease(buffer.release(), {this});
}

void ModelContext::Trim() {
  for (const auto& buffer : spare_) working_bytes_ -= buffer->size;
  spare_.clear();
}

Result<const DeviceBuffer*> ModelContext::AddBuffer(const Package& package, size_t bytes,
                                                    Memory memory) {
  // An adapter's copy takes the place of its package, which its owner counts.
  uint64_t uncounted = 0;
  HEARTH_ASSIGN(auto buffer,
                Allocate(bytes, memory, package.description().adapter ? uncounted : weight_bytes_));
  return stores_[&package].buffers.emplace_back(std::move(buffer)).get();
}

Result<Address> ModelContext::Place(const Package& package, Bytes bytes, const TensorCheck* check) {
  Store& store = stores_[&package];
  const std::pair key(bytes.data(), bytes.size());
  if (const auto found = store.placed.find(key); found != store.placed.end()) return found->second;
  const size_t size = RoundUp(bytes.size(), kCacheLineBytes);
  Copy copy{&package, bytes, check};
  if (size > kSharedBufferBytes / 4) {
    HEARTH_ASSIGN(copy.buffer, AddBuffer(package, size, Memory::kDevice));
  } else {
    if (store.shared == nullptr || store.shared_used + size > store.shared->size) {
      const uint64_t all = package.header().file_bytes - package.header().weights_offset;
      const uint64_t left = RoundUp(all - std::min(all, store.placed_bytes), kCacheLineBytes);
      HEARTH_ASSIGN(store.shared, AddBuffer(package, std::clamp(left, size, kSharedBufferBytes),
                                            Memory::kDevice));
      store.shared_used = 0;
    }
    copy.buffer = store.shared;
    copy.offset = std::exchange(store.shared_used, store.shared_used + size);
  }
  store.placed_bytes += size;
  pending_.push_back(copy);
  return store.placed[key] = copy.buffer->address + copy.offset;
}

Status ModelContext::Upload() {
  if (pending_.empty()) return {};
  const std::vector<Copy> copies = std::exchange(pending_, {});
  return device_.Do([&]() -> Status {
    for (const auto& [package, bytes, check, buffer, offset] : copies) {
      if (check != nullptr) check->Run();
      HEARTH_TRY(device_.driver().Write(*buffer, offset, bytes));
      package->Release(bytes);
      HEARTH_TRY(package->CheckIntact());
    }
    return {};
  });
}

Status ModelContext::SetTable(const Package& package, size_t bytes,
                              FunctionRef<void(std::byte*, Address)> fill) {
  HEARTH_ASSIGN(const DeviceBuffer* buffer, AddBuffer(package, bytes, Memory::kShared));
  fill(buffer->mapped, buffer->address);
  stores_[&package].table = buffer->address;
  return {};
}

}  // namespace hearth::gpu
