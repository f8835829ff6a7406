// Compiles each pipeline when it is first needed. Thread-safe.
#pragma once

#include <map>
#include <mutex>

#include "engine/gpu/vulkan/choose_device.h"

namespace hearth::gpu {

class Pipelines {
 public:
  explicit Pipelines(VkDevice device) : device_(device), layout_(device), cache_(device) {}

  // Call once, before anything else.
  Status Start(Bytes saved_cache);

  // All pipelines share it: push constants, and no descriptors.
  VkPipelineLayout layout() const { return layout_.get(); }
  Result<VkPipeline> Get(const Pipeline& wanted);
  // False too while another pipeline is being compiled.
  bool Has(const Pipeline& wanted);

  // See Driver::TakePipelineCache.
  std::string TakeCache();

 private:
  VkDevice device_;
  Owned<VkPipelineLayout, vkDestroyPipelineLayout> layout_;
  Owned<VkPipelineCache, vkDestroyPipelineCache> cache_;
  std::mutex mutex_;
  std::map<Pipeline, Owned<VkPipeline, vkDestroyPipeline>> compiled_;
  bool has_news_ = false;
};

}  // namespace hearth::gpu
