#include "engine/gpu/vulkan/recording.h"

namespace hearth::gpu {
namespace {

struct Access {
  VkPipelineStageFlags stages;
  VkAccessFlags flags;
};

constexpr Access kCompute{VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                          VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
constexpr Access kAnyWork{
    kCompute.stages | VK_PIPELINE_STAGE_TRANSFER_BIT,
    kCompute.flags | VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT};
constexpr Access kHost{VK_PIPELINE_STAGE_HOST_BIT,
                       VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT};

void Barrier(VkCommandBuffer buffer, const Access& before, const Access& after) {
  const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, before.flags,
                                after.flags};
  vkCmdPipelineBarrier(buffer, before.stages, after.stages, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

}  // namespace

Status VulkanRecording::Add(FunctionRef<Status(VkCommandBuffer)> record) {
  constexpr std::string_view kAction = "record a step";
  if (pool_.get() == VK_NULL_HANDLE) {
    const VkCommandPoolCreateInfo create{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                         .queueFamilyIndex = open_.queue_family};
    HEARTH_TRY(
        Checked(vkCreateCommandPool(open_.device, &create, nullptr, pool_.target()), kAction));
  }
  const VkCommandBufferAllocateInfo allocate{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                             nullptr, pool_.get(), VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                             1};
  VkCommandBuffer buffer = VK_NULL_HANDLE;
  HEARTH_TRY(Checked(vkAllocateCommandBuffers(open_.device, &allocate, &buffer), kAction));
  const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  HEARTH_TRY(Checked(vkBeginCommandBuffer(buffer, &begin), kAction));
  Barrier(buffer, kAnyWork, kAnyWork);
  HEARTH_TRY(record(buffer));
  Barrier(buffer, kAnyWork, kHost);
  buffers_.push_back(buffer);
  return Checked(vkEndCommandBuffer(buffer), kAction);
}

Status VulkanRecording::Add(const Submission& dispatches, Pipelines& pipelines) {
  return Add([&](VkCommandBuffer buffer) -> Status {
    for (const Dispatch& dispatch : dispatches) {
      HEARTH_ASSIGN(VkPipeline pipeline, pipelines.Get(dispatch.pipeline));
      if (dispatch.waits && &dispatch != dispatches.data()) Barrier(buffer, kCompute, kCompute);
      vkCmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
      vkCmdPushConstants(buffer, pipelines.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                         sizeof dispatch.arguments, &dispatch.arguments);
      vkCmdDispatch(buffer, dispatch.groups[0], dispatch.groups[1], dispatch.groups[2]);
    }
    return {};
  });
}

}  // namespace hearth::gpu
