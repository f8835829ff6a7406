// The module's Driver, and its entry point.
#include <algorithm>
#include <atomic>

#include "engine/gpu/vulkan/memory.h"
#include "engine/gpu/vulkan/recording.h"

namespace hearth::gpu {
namespace {

// A submission should take milliseconds, and a kernel resets a GPU after a few seconds.
constexpr uint64_t kLongestWaitNanoseconds = 60'000'000'000;

constexpr size_t kStagingBytes = 8 << 20;

class VulkanDriver final : public Driver {
 public:
  explicit VulkanDriver(std::unique_ptr<OpenDevice> open)
      : open_(std::move(open)),
        pipelines_(open_->device),
        fences_{Fence(open_->device), Fence(open_->device)},
        signalled_(open_->device) {}

  Status Start(Bytes pipeline_cache) {
    const VkFenceCreateInfo create{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO,
                                   .flags = VK_FENCE_CREATE_SIGNALED_BIT};
    for (Fence* fence : {&fences_[0], &fences_[1], &signalled_})
      HEARTH_TRY(Checked(vkCreateFence(open_->device, &create, nullptr, fence->target()), "start"));
    return pipelines_.Start(pipeline_cache);
  }

  const DeviceInfo& info() const override { return open_->info; }

  Result<std::unique_ptr<DeviceBuffer>> Allocate(size_t bytes, Memory memory) override {
    return VulkanBuffer::Allocate(*open_, bytes, memory);
  }

  Result<std::unique_ptr<Recording>> Record(std::span<const Submission> submissions) override {
    auto recording = std::make_unique<VulkanRecording>(*open_);
    for (const Submission& dispatches : submissions)
      HEARTH_TRY(recording->Add(dispatches, pipelines_));
    return recording;
  }

  Status Run(const Recording& recording) override {
    const std::lock_guard lock(queue_mutex_);
    HEARTH_TRY(Checked(loss_, "run a step"));
    loss_ = Submit(static_cast<const VulkanRecording&>(recording).buffers());
    // Its caller frees what the submissions use.
    if (loss_ != VK_SUCCESS && loss_ != VK_TIMEOUT) vkQueueWaitIdle(open_->queue);
    if (loss_ == VK_TIMEOUT) hung_device = open_->device;
    return Checked(loss_, "run a step");
  }

  Status Write(const DeviceBuffer& buffer, size_t offset, Bytes bytes) override {
    if (buffer.mapped != nullptr) {
      std::memcpy(buffer.mapped + offset, bytes.data(), bytes.size());
      return {};
    }
    HEARTH_ASSIGN(
        const auto staging,
        VulkanBuffer::Allocate(*open_, std::min(bytes.size(), kStagingBytes), Memory::kReadback));
    for (size_t done = 0; done < bytes.size(); done += staging->size) {
      const size_t count = std::min(staging->size, bytes.size() - done);
      std::memcpy(staging->mapped, bytes.data() + done, count);
      HEARTH_TRY(Copy({{{staging.get(), 0, &buffer, offset + done, count}}}));
    }
    return {};
  }

  Status Copy(std::span<const BufferCopy> copies) override {
    VulkanRecording recording(*open_);
    HEARTH_TRY(recording.Add([&](VkCommandBuffer commands) {
      for (const auto& [from, from_offset, to, to_offset, bytes] : copies) {
        const VkBufferCopy region{from_offset, to_offset, bytes};
        vkCmdCopyBuffer(commands, static_cast<const VulkanBuffer*>(from)->handle(),
                        static_cast<const VulkanBuffer*>(to)->handle(), 1, &region);
      }
      return Status();
    }));
    return Run(recording);
  }

  // Drivers ask the kernel about resets when they wait for a fence.
  Status Check() override {
    HEARTH_TRY(Checked(loss_, "go on"));
    return Checked(vkWaitForFences(open_->device, 1, signalled_.target(), VK_TRUE, 0), "go on");
  }

  bool IsCompiled(const Pipeline& pipeline) override { return pipelines_.Has(pipeline); }
  std::string TakePipelineCache() override { return pipelines_.TakeCache(); }

 private:
  using Fence = Owned<VkFence, vkDestroyFence>;

  // Keeps two submissions queued, so that the device never waits for the host.
  VkResult Submit(std::span<const VkCommandBuffer> buffers) {
    VkResult result = VK_SUCCESS;
    for (size_t index = 0; index < buffers.size() + 2 && result == VK_SUCCESS; ++index) {
      VkFence* fence = fences_[index % 2].target();
      if (index >= 2)
        result = vkWaitForFences(open_->device, 1, fence, VK_TRUE, kLongestWaitNanoseconds);
      if (result != VK_SUCCESS || index >= buffers.size()) continue;
      const VkSubmitInfo submit{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                .commandBufferCount = 1,
                                .pCommandBuffers = &buffers[index]};
      result = vkResetFences(open_->device, 1, fence);
      if (result == VK_SUCCESS) result = vkQueueSubmit(open_->queue, 1, &submit, *fence);
    }
    return result;
  }

  const std::unique_ptr<OpenDevice> open_;
  Pipelines pipelines_;
  std::mutex queue_mutex_;
  std::array<Fence, 2> fences_;
  Fence signalled_;
  // After any failed run, nobody knows how far the device came.
  std::atomic<VkResult> loss_ = VK_SUCCESS;
};

Result<std::unique_ptr<Driver>> Open(bool takes_software, Bytes pipeline_cache) {
  HEARTH_ASSIGN(auto open, OpenDevice::Choose(takes_software));
  auto driver = std::make_unique<VulkanDriver>(std::move(open));
  HEARTH_TRY(driver->Start(pipeline_cache));
  return driver;
}

}  // namespace

extern "C" OpenDriver HearthOpenVulkan;

void HearthOpenVulkan(bool takes_software, Bytes pipeline_cache,
                      Result<std::unique_ptr<Driver>>& driver) {
  driver = Open(takes_software, pipeline_cache);
}

}  // namespace hearth::gpu
