// One model's memory on a GPU: a copy of each weight that the GPU reads, and working buffers.
//
// It belongs to the device's thread. It must outlive its leases, and a package must stay open until
// Forget or the end of the context.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "engine/gpu/device.h"

namespace hearth {
class Package;
class TensorCheck;
}  // namespace hearth

namespace hearth::gpu {

class ModelContext {
 public:
  struct GiveBack {
    void operator()(DeviceBuffer* buffer) const { context->spare_.emplace_back(buffer); }
    ModelContext* context;
  };
  using Lease = std::unique_ptr<DeviceBuffer, GiveBack>;

  // `make_room`, which may be null, is called after bytes() has grown and before the memory is
  // taken. If it returns false, the allocation fails.
  explicit ModelContext(Device& device, std::function<bool()> make_room = nullptr)
      : device_(device), make_room_(std::move(make_room)) {}

  Device& device() const { return device_; }

  // These leave out adapters, and KV.
  uint64_t bytes() const { return weight_bytes_ + working_bytes_; }
  uint64_t weight_bytes() const { return weight_bytes_; }

  // The buffer has at least `bytes`. When the lease ends it is kept for the next, until Trim.
  Result<Lease> Borrow(size_t bytes, Memory memory);
  void Trim();

  // Returns where the device will have `bytes` of `package` after the next Upload. `check`, if not
  // null, verifies them first.
  Result<Address> Place(const Package& package, Bytes bytes, const TensorCheck* check = nullptr);
  // Waits for the device. The weights then leave the process's own resident memory.
  Status Upload();

  // The address of a table that the caller makes once for a package, such as an adapter's. It is 0
  // until SetTable, and lasts as long as the package's weights.
  Address TableOf(const Package& package) { return stores_[&package].table; }
  Status SetTable(const Package& package, size_t bytes,
                  FunctionRef<void(std::byte* table, Address address)> fill);

  // Frees an adapter's weights.
  void Forget(const Package& package) { stores_.erase(&package); }

 private:
  struct Store {
    std::vector<std::unique_ptr<DeviceBuffer>> buffers;
    std::map<std::pair<const std::byte*, size_t>, Address> placed;
    uint64_t placed_bytes = 0;
    const DeviceBuffer* shared = nullptr;  // The buffer that small tensors go into.
    size_t shared_used = 0;
    Address table = 0;
  };
  struct Copy {
    const Package* package;
    Bytes bytes;
    const TensorCheck* check;
    const DeviceBuffer* buffer;
    size_t offset;
  };

  Result<std::unique_ptr<DeviceBuffer>> Allocate(size_t bytes, Memory memory, uint64_t& counter);
  Result<const DeviceBuffer*> AddBuffer(const Package& package, size_t bytes, Memory memory);

  Device& device_;
  const std::function<bool()> make_room_;
  std::map<const Package*, Store> stores_;
  std::vector<Copy> pending_;
  std::vector<std::unique_ptr<DeviceBuffer>> spare_;
  uint64_t weight_bytes_ = 0;
  uint64_t working_bytes_ = 0;
};

}  // namespace hearth::gpu
