#include "engine/gpu/device.h"

#include <dlfcn.h>
#include <glob.h>

#include <cstdlib>

#include "engine/base/log.h"
#include "engine/package/content_hasher.h"

namespace hearth::gpu {
namespace {

// Less than a slice of a job on the CPU.
constexpr double kShortSeconds = 0.02;

constexpr size_t kMostCacheBytes = 64 << 20;

// Also when a paused fiber's stack is unwound.
struct Counted {
  explicit Counted(int& counter) : count(++counter) {}
  Counted(const Counted&) = delete;
  ~Counted() { --count; }

  int& count;
};

// The file is a checksum and the driver's data, since drivers crash on a damaged cache.
std::string ReadPipelines(const Path& file) {
  const std::string saved = ReadFile(file, kMostCacheBytes).value_or("");
  uint64_t checksum = 0;
  if (saved.copy(reinterpret_cast<char*>(&checksum), sizeof checksum) < sizeof checksum) return "";
  std::string data = saved.substr(sizeof checksum);
  return Checksum(std::as_bytes(std::span(data))) == checksum ? data : "";
}

}  // namespace

Device::Device(std::unique_ptr<Driver> driver, DeviceOptions options, uint64_t saved_checksum)
    : driver_(std::move(driver)),
      options_(std::move(options)),
      pages_(*driver_),
      saved_checksum_(saved_checksum) {}

Status Device::CheckVisible() {
  // Whoever names a driver knows better.
  if (std::getenv("VK_DRIVER_FILES") != nullptr || std::getenv("VK_ICD_FILENAMES") != nullptr)
    return {};
  glob_t found{};
  const int status = glob("/dev/{dri/renderD*,nvidia0,nvgpu,nvhost-gpu,mali0,kgsl-3d0,dxg}",
                          GLOB_BRACE, nullptr, &found);
  globfree(&found);
  return status == 0 ? Status() : Fail(ErrorCode::kDevice, "no GPU is visible under /dev");
}

Result<std::unique_ptr<Device>> Device::Open(DeviceOptions options) {
  if (!options.takes_software) HEARTH_TRY(CheckVisible());
  // It is beside libhearth, and is never unloaded.
  void* module = dlopen("libhearth_vulkan.so", RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, "HearthOpenVulkan") : nullptr;
  if (entry == nullptr)
    return Fail(ErrorCode::kDevice, "the package hearth-vulkan is not installed ({})", dlerror());
  const std::string saved = ReadPipelines(options.pipeline_cache);
  const Bytes pipelines = std::as_bytes(std::span(saved));
  Result<std::unique_ptr<Driver>> driver;
  reinterpret_cast<OpenDriver*>(entry)(options.takes_software, pipelines, driver);
  if (!driver) return Failure(driver.error());
  return std::unique_ptr<Device>(
      new Device(std::move(*driver), std::move(options), Checksum(pipelines)));
}

Status Device::Do(FunctionRef<Status()> task, std::optional<uint64_t> work) {
  const bool is_short = work && static_cast<double>(*work) < kShortSeconds * speed_;
  if (!options_.aside || blocking_ > 0 || (is_short && waiting_ == 0)) return task();
  Status status;
  const Counted waits(waiting_);
  options_.aside([&] {
    try {
      status = task();
    } catch (const std::bad_alloc&) {
      status = Fail(ErrorCode::kDevice, "the GPU's work ran out of memory");
    }
  });
  return status;
}

Status Device::Blocking(FunctionRef<Status()> work) {
  const Counted blocks(blocking_);
  return work();
}

Result<std::unique_ptr<Recording>> Device::Record(std::span<const Submission> submissions) {
  Result<std::unique_ptr<Recording>> recording = driver_->Record(submissions);
  if (options_.pipeline_cache.empty()) return recording;
  const std::string cache = driver_->TakePipelineCache();
  if (cache.empty() || cache.size() >= kMostCacheBytes) return recording;
  const uint64_t checksum = Checksum(std::as_bytes(std::span(cache)));
  if (saved_checksum_.exchange(checksum) == checksum) return recording;
  const std::string head(reinterpret_cast<const char*>(&checksum), sizeof checksum);
  if (const Status saved = ReplaceFile(options_.pipeline_cache, head + cache); !saved)
    Log(LogLevel::kWarning, "the GPU's pipelines were not saved: {}", saved.error().message);
  return recording;
}

}  // namespace hearth::gpu
