#include "engine/gpu/vulkan/pipelines.h"

#include <cstdint>
#include <span>

#include "shader_code.h"

namespace hearth::gpu {

static_assert(std::size(kShaderCode) ==
              static_cast<size_t>(Shader::kManyCooperative) + HEARTH_COOPERATIVE);

Status Pipelines::Start(Bytes saved_cache) {
  const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Dispatch::Arguments)};
  const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &range};
  HEARTH_TRY(Checked(vkCreatePipelineLayout(device_, &layout, nullptr, layout_.target()), "start"));
  const VkPipelineCacheCreateInfo cache{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                        .initialDataSize = saved_cache.size(),
                                        .pInitialData = saved_cache.data()};
  return Checked(vkCreatePipelineCache(device_, &cache, nullptr, cache_.target()), "start");
}

Result<VkPipeline> Pipelines::Get(const Pipeline& wanted) {
  const std::lock_guard lock(mutex_);
  if (const auto found = compiled_.find(wanted); found != compiled_.end())
    return found->second.get();
  constexpr std::string_view kAction = "compile a shader";
  const std::span code = kShaderCode[static_cast<size_t>(wanted.shader)];
  const VkShaderModuleCreateInfo source{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                        .codeSize = code.size_bytes(),
                                        .pCode = code.data()};
  Owned<VkShaderModule, vkDestroyShaderModule> shader(device_);
  HEARTH_TRY(Checked(vkCreateShaderModule(device_, &source, nullptr, shader.target()), kAction));

  std::array<VkSpecializationMapEntry, std::tuple_size_v<decltype(wanted.constants)>> entries;
  for (uint32_t id = 0; id < entries.size(); ++id) entries[id] = {id, 4 * id, sizeof(uint32_t)};
  const VkSpecializationInfo constants{entries.size(), entries.data(), sizeof wanted.constants,
                                       wanted.constants.data()};
  // Cooperative matrices need every invocation of a subgroup, which only Vulkan 1.3 can promise.
  const VkPipelineShaderStageCreateFlags flags =
      wanted.shader == Shader::kManyCooperative
          ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
          : 0;
  const VkComputePipelineCreateInfo create{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, nullptr, flags,
                VK_SHADER_STAGE_COMPUTE_BIT, shader.get(), "main", &constants},
      .layout = layout()};
  Owned<VkPipeline, vkDestroyPipeline> pipeline(device_);
  HEARTH_TRY(Checked(
      vkCreateComputePipelines(device_, cache_.get(), 1, &create, nullptr, pipeline.target()),
      kAction));
  has_news_ = true;
  return compiled_.emplace(wanted, std::move(pipeline)).first->second.get();
}

bool Pipelines::Has(const Pipeline& wanted) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  return lock && compiled_.contains(wanted);
}

std::string Pipelines::TakeCache() {
  const std::lock_guard lock(mutex_);
  size_t size = 0;
  if (!std::exchange(has_news_, false) ||
      vkGetPipelineCacheData(device_, cache_.get(), &size, nullptr) != VK_SUCCESS) {
    return "";
  }
  std::string data(size, '\0');
  if (vkGetPipelineCacheData(device_, cache_.get(), &size, data.data()) != VK_SUCCESS) return "";
  data.resize(size);
  return data;
}

}  // namespace hearth::gpu
