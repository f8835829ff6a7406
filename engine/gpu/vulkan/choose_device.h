// Finds the best physical device, and opens it with the features that the shaders can use.
#pragma once

#include <memory>

#include "engine/gpu/driver.h"
#include "engine/gpu/vulkan/handles.h"

namespace hearth::gpu {

struct OpenDevice {
  static Result<std::unique_ptr<OpenDevice>> Choose(bool takes_software);

  OpenDevice() = default;
  OpenDevice(const OpenDevice&) = delete;
  ~OpenDevice();

  VkInstance instance = VK_NULL_HANDLE;
  VkDevice device = VK_NULL_HANDLE;
  VkQueue queue = VK_NULL_HANDLE;
  uint32_t queue_family = 0;
  VkPhysicalDeviceMemoryProperties memory{};
  DeviceInfo info;
};

}  // namespace hearth::gpu
