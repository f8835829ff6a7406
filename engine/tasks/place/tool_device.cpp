#include "engine/tasks/place/tool_device.h"

#include <cstdlib>

namespace hearth {
namespace {

// Empty if there is none, or it cannot be made.
Path CacheFolder() {
  const char *cache = std::getenv("XDG_CACHE_HOME"), *home = std::getenv("HOME");
  const bool has_cache = cache != nullptr && cache[0] == '/';
  if (!has_cache && home == nullptr) return {};
  const Path folder = (has_cache ? Path(cache) : Path(home) / ".cache") / "hearth/gpu";
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  return error ? Path() : folder;
}

}  // namespace

Result<ToolDevice> ToolDevice::Choose(DeviceChoice choice,
                                      const std::shared_ptr<const Model>& model,
                                      const OpContext& cpu, const DecoderOptions& options) {
  ToolDevice tool;
  if (choice == DeviceChoice::kCpu) return tool;
  const Path folder = CacheFolder();
  const bool insists = choice == DeviceChoice::kVulkan;
  auto opened = gpu::Device::Open({insists, folder.empty() ? folder : folder / "pipelines"});
  if (!opened && insists) return InContext("--device vulkan", opened.error());
  if (!opened) return ToolDevice{.why = opened.error().message};
  tool.device = std::move(*opened);
  auto gpu = std::make_unique<gpu::ModelContext>(*tool.device);
  PagePool pages;
  const Result<std::string> why = CheckGpuTakes(*model, options).and_then([&] {
    return TryOnGpu(model, *gpu, {choice, cpu, options, pages, folder});
  });
  tool.why = why ? *why : why.error().message;
  if (!why) return tool;
  tool.gpu = std::move(gpu);
  tool.name = tool.device->info().name;
  return tool;
}

}  // namespace hearth
