// A buffer with memory of its own.
#pragma once

#include "engine/gpu/vulkan/choose_device.h"

namespace hearth::gpu {

class VulkanBuffer final : public DeviceBuffer {
 public:
  static Result<std::unique_ptr<VulkanBuffer>> Allocate(const OpenDevice& open, size_t bytes,
                                                        Memory memory);

  explicit VulkanBuffer(VkDevice device) : memory_(device), buffer_(device) {}

  VkBuffer handle() const { return buffer_.get(); }

 private:
  Owned<VkDeviceMemory, vkFreeMemory> memory_;
  Owned<VkBuffer, vkDestroyBuffer> buffer_;
};

}  // namespace hearth::gpu
