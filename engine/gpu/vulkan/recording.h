// A command buffer for each submission. Each recording has its own pool, so that one thread can
// free it while another runs a different one.
#pragma once

#include "engine/base/function_ref.h"
#include "engine/gpu/vulkan/pipelines.h"

namespace hearth::gpu {

class VulkanRecording final : public Recording {
 public:
  explicit VulkanRecording(const OpenDevice& open) : open_(open), pool_(open.device) {}

  // Adds a command buffer. It starts after all earlier work, and the host may read its results.
  Status Add(FunctionRef<Status(VkCommandBuffer)> record);
  Status Add(const Submission& dispatches, Pipelines& pipelines);

  std::span<const VkCommandBuffer> buffers() const { return buffers_; }

 private:
  const OpenDevice& open_;
  Owned<VkCommandPool, vkDestroyCommandPool> pool_;
  std::vector<VkCommandBuffer> buffers_;
};

}  // namespace hearth::gpu
