#include "engine/gpu/vulkan/memory.h"

#include <algorithm>

namespace hearth::gpu {
namespace {

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
constexpr VkMemoryPropertyFlags kMappable =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

// The types to try, the best first. Of equally good ones, drivers list the fastest first.
std::vector<uint32_t> TypesFor(const VkPhysicalDeviceMemoryProperties& properties, uint32_t allowed,
                               Memory memory) {
  const VkMemoryPropertyFlags needed = memory == Memory::kDevice ? kLocal : kMappable;
  std::vector<uint32_t> types;
  for (uint32_t type = 0; type < properties.memoryTypeCount; ++type) {
    const VkMemoryPropertyFlags flags = properties.memoryTypes[type].propertyFlags;
    // Other flags mean protected, lazy or uncached memory.
    const bool is_ordinary = (flags & ~(kLocal | kCached | kMappable)) == 0;
    if ((allowed >> type & 1) != 0 && (flags & needed) == needed && is_ordinary)
      types.push_back(type);
  }
  std::ranges::stable_sort(types, std::greater(), [&](uint32_t type) {
    const VkMemoryPropertyFlags flags = properties.memoryTypes[type].propertyFlags;
    const bool is_local = (flags & kLocal) != 0, is_cached = (flags & kCached) != 0;
    return memory == Memory::kShared     ? std::pair(is_local, is_cached)
           : memory == Memory::kReadback ? std::pair(is_cached, false)
                                         : std::pair(false, false);
  });
  return types;
}

}  // namespace

Result<std::unique_ptr<VulkanBuffer>> VulkanBuffer::Allocate(const OpenDevice& open, size_t bytes,
                                                             Memory memory) {
  const std::string action = fmt::format("allocate {} bytes", bytes);
  if (bytes > kMostBufferBytes)
    return Fail(ErrorCode::kDevice, "the GPU could not {}: a buffer has up to 1 GiB", action);
  auto buffer = std::make_unique<VulkanBuffer>(open.device);
  const VkBufferCreateInfo create{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = bytes,
      .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  HEARTH_TRY(
      Checked(vkCreateBuffer(open.device, &create, nullptr, buffer->buffer_.target()), action));
  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(open.device, buffer->handle(), &needs);

  const VkMemoryAllocateFlagsInfo addressed{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                            .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  VkMemoryAllocateInfo allocate{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &addressed, needs.size};
  VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
  VkDeviceMemory allocated = VK_NULL_HANDLE;
  for (const uint32_t type : TypesFor(open.memory, needs.memoryTypeBits, memory)) {
    if (needs.size > open.memory.memoryHeaps[open.memory.memoryTypes[type].heapIndex].size)
      continue;
    allocate.memoryTypeIndex = type;
    result = vkAllocateMemory(open.device, &allocate, nullptr, &allocated);
    if (result == VK_SUCCESS) break;
  }
  HEARTH_TRY(Checked(result, action));
  *buffer->memory_.target() = allocated;
  HEARTH_TRY(Checked(vkBindBufferMemory(open.device, buffer->handle(), allocated, 0), action));

  const auto flags = open.memory.memoryTypes[allocate.memoryTypeIndex].propertyFlags;
  void* mapped = nullptr;
  if ((flags & kMappable) == kMappable)
    HEARTH_TRY(Checked(vkMapMemory(open.device, allocated, 0, VK_WHOLE_SIZE, 0, &mapped), action));
  const VkBufferDeviceAddressInfo query{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                        .buffer = buffer->handle()};
  buffer->address = vkGetBufferDeviceAddress(open.device, &query);
  buffer->mapped = static_cast<std::byte*>(mapped);
  buffer->size = bytes;
  buffer->memory = memory;
  buffer->is_cached = (flags & kCached) != 0;
  return buffer;
}

}  // namespace hearth::gpu
