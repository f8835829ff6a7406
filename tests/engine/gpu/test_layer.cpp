// A Vulkan layer that makes lavapipe look like other GPUs, and fail as they do.
//
// HEARTH_TEST_GPU has words that say what the device is:
//   floor      It has the lowest limits that Hearth supports, and no optional arithmetic.
//   cramped    It has less shared memory than that.
//   hardware   It is no software device.
//   discrete   The host cannot map its own memory, and does not cache the rest.
//   mixed, signed   It has a fast dot product of that kind.
//   slow       Each submission takes a while.
//
// Files in the folder HEARTH_TEST_GPU_FAULTS make it fail, for as long as they exist:
//   hold       A submission waits, and creates the file `held`.
//   lose       The device is lost, after as many more submissions as the file says.
//   refuse     No memory can be allocated.
//   skip       Submissions compute nothing.
//   skip_wide  Dispatches of over 64 workgroups along x are left out.
//   hang       Waiting for a submission times out.
//   crash      A submission ends the process.
#include <vulkan/vk_layer.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string_view>
#include <thread>
#include <utility>

namespace {

namespace fs = std::filesystem;

// Tests have one driver, so all instances and devices share these.
PFN_vkGetInstanceProcAddr next_of_instance;
PFN_vkGetDeviceProcAddr next_of_device;
// Looked up while the instance is created. Later, the loader would answer with the first layer's.
std::map<std::string_view, PFN_vkVoidFunction> instance_functions;

#define NEXT_OF_INSTANCE(name) reinterpret_cast<PFN_##name>(instance_functions.at(#name))
#define NEXT(device, name) reinterpret_cast<PFN_##name>(next_of_device(device, #name))

struct Allocation {
  VkDevice device;
  size_t size;
  void* mapped = nullptr;
};

std::mutex mutex;
std::map<VkDeviceMemory, Allocation> allocations;
std::map<VkQueue, VkDevice> queues;
std::set<VkDevice> lost;
PFN_vkCmdDispatch next_dispatch;

bool Is(std::string_view word) {
  const char* words = std::getenv("HEARTH_TEST_GPU");
  return words != nullptr && std::string_view(words).find(word) != std::string_view::npos;
}

fs::path FaultFile(const char* name) {
  const char* folder = std::getenv("HEARTH_TEST_GPU_FAULTS");
  return folder != nullptr ? fs::path(folder) / name : fs::path();
}

bool Has(const char* fault) { return fs::exists(FaultFile(fault)); }

template <class Wanted>
Wanted* Find(const void* chain, VkStructureType type) {
  auto* link = static_cast<VkBaseOutStructure*>(const_cast<void*>(chain));
  while (link != nullptr && link->sType != type) link = link->pNext;
  return reinterpret_cast<Wanted*>(link);
}

// The loader's link to the next layer, which this one takes off the list.
template <class CreateInfo>
auto* TakeLink(const void* chain, VkStructureType type) {
  auto* info = Find<CreateInfo>(chain, type);
  while (info->function != VK_LAYER_LINK_INFO) info = Find<CreateInfo>(info->pNext, type);
  return std::exchange(info->u.pLayerInfo, info->u.pLayerInfo->pNext);
}

VkResult CreateInstance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                        VkInstance* instance) {
  next_of_instance = TakeLink<VkLayerInstanceCreateInfo>(
                         info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO)
                         ->pfnNextGetInstanceProcAddr;
  const auto create =
      reinterpret_cast<PFN_vkCreateInstance>(next_of_instance(VK_NULL_HANDLE, "vkCreateInstance"));
  const VkResult result = create(info, allocator, instance);
  if (result != VK_SUCCESS) return result;
  for (const char* name :
       {"vkCreateDevice", "vkGetPhysicalDeviceFeatures2", "vkGetPhysicalDeviceMemoryProperties",
        "vkGetPhysicalDeviceProperties", "vkGetPhysicalDeviceProperties2"}) {
    instance_functions[name] = next_of_instance(*instance, name);
  }
  return result;
}

VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                      const VkAllocationCallbacks* allocator, VkDevice* device) {
  next_of_device =
      TakeLink<VkLayerDeviceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO)
          ->pfnNextGetDeviceProcAddr;
  const VkResult result = NEXT_OF_INSTANCE(vkCreateDevice)(physical, info, allocator, device);
  const std::lock_guard lock(mutex);
  lost.erase(*device);
  if (result == VK_SUCCESS) next_dispatch = NEXT(*device, vkCmdDispatch);
  return result;
}

void Disguise(VkPhysicalDeviceProperties& properties) {
  if (Is("hardware")) properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  VkPhysicalDeviceLimits& limits = properties.limits;
  if (Is("cramped")) limits.maxComputeSharedMemorySize = 512;
  if (!Is("floor")) return;
  limits.maxStorageBufferRange = 128 << 20;
  limits.maxComputeSharedMemorySize = 16 << 10;
  limits.maxComputeWorkGroupInvocations = 256;
  limits.maxPushConstantsSize = 128;
  limits.maxMemoryAllocationCount = 4096;
  for (int axis = 0; axis < 3; ++axis) {
    limits.maxComputeWorkGroupSize[axis] = axis < 2 ? 256 : 64;
    limits.maxComputeWorkGroupCount[axis] = 65535;
  }
}

void GetProperties(VkPhysicalDevice physical, VkPhysicalDeviceProperties* properties) {
  NEXT_OF_INSTANCE(vkGetPhysicalDeviceProperties)(physical, properties);
  Disguise(*properties);
}

void GetProperties2(VkPhysicalDevice physical, VkPhysicalDeviceProperties2* properties) {
  NEXT_OF_INSTANCE(vkGetPhysicalDeviceProperties2)(physical, properties);
  Disguise(properties->properties);
  auto* dot = Find<VkPhysicalDeviceShaderIntegerDotProductProperties>(
      properties, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES);
  if (dot == nullptr || !(Is("floor") || Is("mixed") || Is("signed"))) return;
  dot->integerDotProduct4x8BitPackedMixedSignednessAccelerated = Is("mixed");
  dot->integerDotProduct4x8BitPackedSignedAccelerated = Is("signed");
}

void GetFeatures2(VkPhysicalDevice physical, VkPhysicalDeviceFeatures2* features) {
  NEXT_OF_INSTANCE(vkGetPhysicalDeviceFeatures2)(physical, features);
  auto* newer = Find<VkPhysicalDeviceVulkan12Features>(
      features, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  if (!Is("floor") || newer == nullptr) return;
  features->features.shaderInt16 = features->features.shaderInt64 = VK_FALSE;
  newer->shaderFloat16 = newer->shaderInt8 = newer->storageBuffer8BitAccess = VK_FALSE;
}

void GetMemoryProperties(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties* memory) {
  NEXT_OF_INSTANCE(vkGetPhysicalDeviceMemoryProperties)(physical, memory);
  if (!Is("discrete")) return;
  memory->memoryTypeCount = 2;
  memory->memoryTypes[0] = {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0};
  memory->memoryTypes[1] = {
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, 0};
}

void GetBufferNeeds(VkDevice device, VkBuffer buffer, VkMemoryRequirements* needs) {
  NEXT(device, vkGetBufferMemoryRequirements)(device, buffer, needs);
  if (Is("discrete")) needs->memoryTypeBits = 3;
}

VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo* info,
                        const VkAllocationCallbacks* allocator, VkDeviceMemory* memory) {
  if (Has("refuse")) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  VkMemoryAllocateInfo real = *info;
  if (Is("discrete")) real.memoryTypeIndex = 0;
  const VkResult result = NEXT(device, vkAllocateMemory)(device, &real, allocator, memory);
  const std::lock_guard lock(mutex);
  if (result == VK_SUCCESS) allocations[*memory] = {device, info->allocationSize};
  return result;
}

void FreeMemory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks* allocator) {
  const std::lock_guard lock(mutex);
  allocations.erase(memory);
  NEXT(device, vkFreeMemory)(device, memory, allocator);
}

// New memory holds NaNs, so that nothing can rely on zeros.
VkResult MapMemory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size,
                   VkMemoryMapFlags flags, void** data) {
  const VkResult result = NEXT(device, vkMapMemory)(device, memory, offset, size, flags, data);
  const std::lock_guard lock(mutex);
  if (result == VK_SUCCESS)
    allocations[memory].mapped = std::memset(*data, 0xFF, allocations[memory].size);
  return result;
}

void GetQueue(VkDevice device, uint32_t family, uint32_t index, VkQueue* queue) {
  NEXT(device, vkGetDeviceQueue)(device, family, index, queue);
  const std::lock_guard lock(mutex);
  queues[*queue] = device;
}

// A lost device's memory holds anything.
bool IsLost(VkDevice device, bool submits) {
  const std::lock_guard lock(mutex);
  int left = 0;
  if (lost.contains(device) || !(std::ifstream(FaultFile("lose")) >> left))
    return lost.contains(device);
  if (left > 0) {
    if (submits) std::ofstream(FaultFile("lose")) << left - 1;
    // Only a submission notices that the count has run out.
    if (!submits || left > 1) return false;
  }
  fs::remove(FaultFile("lose"));
  NEXT(device, vkDeviceWaitIdle)(device);
  for (const auto& [memory, each] : allocations) {
    if (each.device == device && each.mapped != nullptr) std::memset(each.mapped, 0x3C, each.size);
  }
  lost.insert(device);
  return true;
}

VkResult Submit(VkQueue queue, uint32_t count, const VkSubmitInfo* submits, VkFence fence) {
  using std::chrono::milliseconds;
  VkDevice device = (std::lock_guard(mutex), queues[queue]);
  if (Has("crash")) std::raise(SIGKILL);
  if (Is("slow")) std::this_thread::sleep_for(milliseconds(100));
  if (Has("hold")) std::ofstream(FaultFile("held")).flush();
  while (Has("hold")) std::this_thread::sleep_for(milliseconds(5));
  if (IsLost(device, /*submits=*/true)) return VK_ERROR_DEVICE_LOST;
  return NEXT(device, vkQueueSubmit)(queue, Has("skip") ? 0 : count, submits, fence);
}

// Hearth polls only to ask whether the device is lost.
VkResult WaitForFences(VkDevice device, uint32_t count, const VkFence* fences, VkBool32 all,
                       uint64_t timeout) {
  if (timeout > 0 && Has("hang")) return VK_TIMEOUT;
  if (timeout == 0 && IsLost(device, /*submits=*/false)) return VK_ERROR_DEVICE_LOST;
  return NEXT(device, vkWaitForFences)(device, count, fences, all, timeout);
}

void RecordDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  if (x <= 64 || !Has("skip_wide")) next_dispatch(commands, x, y, z);
}

PFN_vkVoidFunction FindOwn(std::string_view name);

PFN_vkVoidFunction GetOfDevice(VkDevice device, const char* name) {
  const PFN_vkVoidFunction own = FindOwn(name);
  return own != nullptr ? own : next_of_device(device, name);
}

PFN_vkVoidFunction GetOfInstance(VkInstance instance, const char* name) {
  const PFN_vkVoidFunction own = FindOwn(name);
  return own != nullptr || next_of_instance == nullptr ? own : next_of_instance(instance, name);
}

PFN_vkVoidFunction FindOwn(std::string_view name) {
#define OWN(vulkan_name, function) \
  if (name == #vulkan_name) return reinterpret_cast<PFN_vkVoidFunction>(PFN_##vulkan_name{function})
  OWN(vkAllocateMemory, AllocateMemory);
  OWN(vkCmdDispatch, RecordDispatch);
  OWN(vkCreateDevice, CreateDevice);
  OWN(vkCreateInstance, CreateInstance);
  OWN(vkFreeMemory, FreeMemory);
  OWN(vkGetBufferMemoryRequirements, GetBufferNeeds);
  OWN(vkGetDeviceProcAddr, GetOfDevice);
  OWN(vkGetDeviceQueue, GetQueue);
  OWN(vkGetInstanceProcAddr, GetOfInstance);
  OWN(vkGetPhysicalDeviceFeatures2, GetFeatures2);
  OWN(vkGetPhysicalDeviceMemoryProperties, GetMemoryProperties);
  OWN(vkGetPhysicalDeviceProperties, GetProperties);
  OWN(vkGetPhysicalDeviceProperties2, GetProperties2);
  OWN(vkMapMemory, MapMemory);
  OWN(vkQueueSubmit, Submit);
  OWN(vkWaitForFences, WaitForFences);
  return nullptr;
}

}  // namespace

VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface* interface) {
  interface->loaderLayerInterfaceVersion = 2;
  interface->pfnGetInstanceProcAddr = GetOfInstance;
  interface->pfnGetDeviceProcAddr = GetOfDevice;
  interface->pfnGetPhysicalDeviceProcAddr = nullptr;
  return VK_SUCCESS;
}
