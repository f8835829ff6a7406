#include "engine/gpu/vulkan/choose_device.h"

#include <fmt/format.h>

#include <algorithm>

namespace hearth::gpu {
namespace {

// What a physical device offers. The structures point to each other, so it stays in place.
class Candidate {
 public:
  Candidate(VkInstance instance, VkPhysicalDevice physical)
      : instance_(instance), physical_(physical) {
    vkGetPhysicalDeviceProperties(physical, &properties_.properties);
    if (properties().apiVersion < VK_API_VERSION_1_2) return;
    extensions_ = Enumerate<VkExtensionProperties>([&](uint32_t* count, auto items) {
      vkEnumerateDeviceExtensionProperties(physical, nullptr, count, items);
    });
    Link(features_, features12_);
    if (Enable(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) {
      Link(features_, dot_features_);
      Link(properties_, dot_properties_);
    }
    if (properties().apiVersion >= VK_API_VERSION_1_3) Link(properties_, subgroup_sizes_);
#if HEARTH_COOPERATIVE
    if (Has(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME)) Link(features_, cooperative_features_);
#endif
    vkGetPhysicalDeviceFeatures2(physical, &features_);
    vkGetPhysicalDeviceProperties2(physical, &properties_);
  }
  Candidate(const Candidate&) = delete;

  const VkPhysicalDeviceProperties& properties() const { return properties_.properties; }
  bool is_software() const { return properties().deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
  bool is_usable() const {
    const VkPhysicalDeviceLimits& limits = properties().limits;
    return features12_.bufferDeviceAddress && ComputeFamily() &&
           std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]) >=
               256;
  }

  int Rank() const {
    switch (properties().deviceType) {
      case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return 3;
      case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return 2;
      default: return is_software() ? 0 : 1;
    }
  }

  Status Open(OpenDevice& open) {
    vkGetPhysicalDeviceMemoryProperties(physical_, &open.memory);
    open.info = Describe(open.memory);
    open.queue_family = *ComputeFamily();
    const float priority = 0;  // The screen's work should come first.
    const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                        .queueFamilyIndex = open.queue_family,
                                        .queueCount = 1,
                                        .pQueuePriorities = &priority};
    VkPhysicalDeviceVulkan12Features wanted{.sType = features12_.sType,
                                            .bufferDeviceAddress = VK_TRUE};
    if (open.info.dot != IntegerDot::kNone) Link(wanted, dot_features_);
#if HEARTH_COOPERATIVE
    if (open.info.cooperative) {
      Enable(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
      cooperative_features_.cooperativeMatrixRobustBufferAccess = VK_FALSE;
      Link(wanted, cooperative_features_);
      Link(wanted, full_subgroups_);
      wanted.shaderInt8 = wanted.vulkanMemoryModel = VK_TRUE;
      wanted.vulkanMemoryModelDeviceScope = features12_.vulkanMemoryModelDeviceScope;
    }
#endif
    const VkDeviceCreateInfo create{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                    .pNext = &wanted,
                                    .queueCreateInfoCount = 1,
                                    .pQueueCreateInfos = &queue,
                                    .enabledExtensionCount = static_cast<uint32_t>(enabled_.size()),
                                    .ppEnabledExtensionNames = enabled_.data()};
    HEARTH_TRY(Checked(vkCreateDevice(physical_, &create, nullptr, &open.device), "be opened"));
    vkGetDeviceQueue(open.device, open.queue_family, 0, &open.queue);
    return {};
  }

 private:
  static void Link(auto& head, auto& next) { next.pNext = std::exchange(head.pNext, &next); }

  bool Has(std::string_view name) const {
    return std::ranges::any_of(extensions_, [&](auto& each) { return each.extensionName == name; });
  }
  bool Enable(const char* name) {
    if (Has(name)) enabled_.push_back(name);
    return Has(name);
  }

  // A family without graphics runs beside the screen's work, if there is one.
  std::optional<uint32_t> ComputeFamily() const {
    const auto families = Enumerate<VkQueueFamilyProperties>([&](uint32_t* count, auto items) {
      vkGetPhysicalDeviceQueueFamilyProperties(physical_, count, items);
    });
    std::optional<uint32_t> found;
    for (uint32_t index = 0; index < families.size(); ++index) {
      const VkQueueFlags flags = families[index].queueFlags;
      if ((flags & VK_QUEUE_COMPUTE_BIT) == 0) continue;
      if ((flags & VK_QUEUE_GRAPHICS_BIT) == 0) return index;
      found = found.value_or(index);
    }
    return found;
  }

  DeviceInfo Describe(const VkPhysicalDeviceMemoryProperties& memory) const {
    const VkPhysicalDeviceProperties& own = properties();
    DeviceInfo info{own.deviceName,
                    fmt::format("{:x}-{:x}-{:x}-{:02x}", own.vendorID, own.deviceID,
                                own.driverVersion, fmt::join(own.pipelineCacheUUID, "")),
                    is_software()};
    for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
      if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0)
        info.memory_bytes = std::max<uint64_t>(info.memory_bytes, heap.size);
    }
    if (dot_features_.shaderIntegerDotProduct) {
      info.dot = dot_properties_.integerDotProduct4x8BitPackedMixedSignednessAccelerated
                     ? IntegerDot::kMixed
                 : dot_properties_.integerDotProduct4x8BitPackedSignedAccelerated
                     ? IntegerDot::kSigned
                     : IntegerDot::kNone;
    }
    info.cooperative = FindCooperativeShape();
    return info;
  }

  // The largest that divides a product's tile, and its block of 64 columns.
  std::optional<CooperativeShape> FindCooperativeShape() const {
    std::optional<CooperativeShape> best;
#if HEARTH_COOPERATIVE
    constexpr uint32_t kWorkgroup = 128;
    const uint32_t subgroup = subgroup_sizes_.maxSubgroupSize;
    if (!cooperative_features_.cooperativeMatrix || !features12_.shaderInt8 ||
        !features12_.vulkanMemoryModel || subgroup == 0 || subgroup > kWorkgroup) {
      return best;
    }
    const auto list = reinterpret_cast<PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR>(
        vkGetInstanceProcAddr(instance_, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
    for (const VkCooperativeMatrixPropertiesKHR& each : Enumerate<VkCooperativeMatrixPropertiesKHR>(
             [&](uint32_t*count, auto items) { list(physical_, count, items); },
             {VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR})) {
      const bool fits = each.AType == VK_COMPONENT_TYPE_SINT8_KHR && each.BType == each.AType &&
                        each.CType == VK_COMPONENT_TYPE_SINT32_KHR &&
                        each.ResultType == each.CType && each.scope == VK_SCOPE_SUBGROUP_KHR &&
                        !each.saturatingAccumulation && kTileRows % each.MSize == 0 &&
                        kTileOutputs % each.NSize == 0 && 64 % each.KSize == 0 && each.KSize >= 4;
      if (fits && (!best || each.MSize * each.NSize * each.KSize > best->m * best->n * best->k))
        best = {each.MSize, each.NSize, each.KSize, subgroup};
    }
#endif
    return best;
  }

  [[maybe_unused]] VkInstance instance_;
  VkPhysicalDevice physical_;
  std::vector<VkExtensionProperties> extensions_;
  std::vector<const char*> enabled_;
  VkPhysicalDeviceFeatures2 features_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan12Features features12_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot_features_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
  VkPhysicalDeviceProperties2 properties_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceShaderIntegerDotProductProperties dot_properties_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties subgroup_sizes_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
#if HEARTH_COOPERATIVE
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR cooperative_features_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
  VkPhysicalDeviceSubgroupSizeControlFeatures full_subgroups_{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES,
      .computeFullSubgroups = VK_TRUE};
#endif
};

}  // namespace

Result<std::unique_ptr<OpenDevice>> OpenDevice::Choose(bool takes_software) {
  if (hung_device != VK_NULL_HANDLE) return Fail(ErrorCode::kDevice, "the GPU stopped answering");
  auto open = std::make_unique<OpenDevice>();
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pApplicationName = "hearth",
                                      .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo create{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                    .pApplicationInfo = &application};
  const VkResult created = vkCreateInstance(&create, nullptr, &open->instance);
  if (created == VK_ERROR_INCOMPATIBLE_DRIVER)
    return Fail(ErrorCode::kDevice, "no Vulkan driver is installed");
  HEARTH_TRY(Checked(created, "be reached"));

  std::string why_none = "no Vulkan driver finds a device";
  std::unique_ptr<Candidate> best;
  for (VkPhysicalDevice physical : Enumerate<VkPhysicalDevice>([&](uint32_t*count, auto items) {
         if (vkEnumeratePhysicalDevices(open->instance, count, items) < 0) *count = 0;
       })) {
    auto candidate = std::make_unique<Candidate>(open->instance, physical);
    const std::string_view name = candidate->properties().deviceName;
    if (!candidate->is_usable()) {
      why_none = fmt::format("{} lacks Vulkan 1.2, buffer addresses or workgroups of 256", name);
    } else if (candidate->is_software() && !takes_software) {
      if (why_none.starts_with("no ")) why_none = fmt::format("{} is a software device", name);
    } else if (!best || candidate->Rank() > best->Rank()) {
      best = std::move(candidate);
    }
  }
  if (!best) return Fail(ErrorCode::kDevice, "{}", why_none);
  HEARTH_TRY(best->Open(*open));
  return open;
}

OpenDevice::~OpenDevice() {
  if (device != VK_NULL_HANDLE && device == hung_device) return;
  if (device != VK_NULL_HANDLE) vkDestroyDevice(device, nullptr);
  if (instance != VK_NULL_HANDLE) vkDestroyInstance(instance, nullptr);
}

}  // namespace hearth::gpu
