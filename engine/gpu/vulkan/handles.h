// Ownership of Vulkan's handles, and its results as errors.
#pragma once

#include <vulkan/vulkan.h>

#include <atomic>
#include <utility>
#include <vector>

#include "engine/base/result.h"

namespace hearth::gpu {

// A device that stopped answering may still be using its objects, so none of them is destroyed. No
// other is opened afterwards.
inline std::atomic<VkDevice> hung_device = VK_NULL_HANDLE;

// An object of a device.
template <class Handle, auto kDestroy>
class Owned {
 public:
  explicit Owned(VkDevice device) : device_(device) {}
  Owned(Owned&& other) noexcept
      : device_(other.device_), handle_(std::exchange(other.handle_, VK_NULL_HANDLE)) {}
  ~Owned() {
    if (handle_ != VK_NULL_HANDLE && device_ != hung_device) kDestroy(device_, handle_, nullptr);
  }

  Handle get() const { return handle_; }
  // For the call that creates the object.
  Handle* target() { return &handle_; }

 private:
  VkDevice device_;
  Handle handle_ = VK_NULL_HANDLE;
};

// `action` completes "the GPU could not ...".
inline Status Checked(VkResult result, std::string_view action) {
  if (result == VK_SUCCESS) return {};
  const bool lacks_memory =
      result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY;
  return Fail(ErrorCode::kDevice, "the GPU could not {}: {}", action,
              result == VK_ERROR_DEVICE_LOST ? "the device is lost"
              : result == VK_TIMEOUT         ? "it does not answer"
              : lacks_memory                 ? "it is out of memory"
                                             : fmt::format("Vulkan's error {}", int{result}));
}

// Calls `list(&count, items)` twice, as Vulkan's enumerations need.
template <class Item, class List>
std::vector<Item> Enumerate(const List& list, const Item& empty = {}) {
  uint32_t count = 0;
  list(&count, nullptr);
  std::vector<Item> items(count, empty);
  list(&count, items.data());
  items.resize(count);
  return items;
}

}  // namespace hearth::gpu
