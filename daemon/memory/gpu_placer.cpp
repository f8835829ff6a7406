#include "daemon/memory/gpu_placer.h"

#include "daemon/base/private_folder.h"
#include "engine/base/log.h"
#include "engine/package/package.h"

namespace hearth {
namespace {

// Each loss costs the running requests a prefill, and may disturb the screen.
constexpr size_t kMostLosses = 3;

constexpr size_t kMostIdentityBytes = 256;

}  // namespace

GpuPlacer::GpuPlacer(const Config& config, gpu::Aside aside)
    : choice_(config.device),
      folder_(config.state_dir / "gpu"),
      aside_(std::move(aside)),
      last_identity_(ReadFile(folder_ / "device", kMostIdentityBytes).value_or("")) {}

Status GpuPlacer::CheckMayTake(const Model& model, const DecoderOptions& options) const {
  if (choice_ == DeviceChoice::kCpu) return Fail(ErrorCode::kDevice, "the device is set to cpu");
  if (choice_ == DeviceChoice::kAuto) HEARTH_TRY(gpu::Device::CheckVisible());
  return CheckGpuTakes(model, options);
}

Result<TrialGuard> GpuPlacer::BeginTrial(const Model& model) const {
  HEARTH_TRY(CreatePrivateFolder(folder_));
  return TrialGuard::Begin(folder_ / (model.info().content_hash + ".begun"));
}

Result<gpu::Device*> GpuPlacer::Open() {
  if (!devices_.empty() && devices_.back()->driver().Check()) return devices_.back().get();
  if (devices_.size() >= kMostLosses)
    return Fail(ErrorCode::kDevice, "the GPU was lost {} times", devices_.size());
  Result<std::unique_ptr<gpu::Device>> opened;
  aside_([&] {
    opened = gpu::Device::Open({choice_ == DeviceChoice::kVulkan, folder_ / "pipelines", aside_});
  });
  if (!opened) return Failure(opened.error());
  const std::string& identity = (*opened)->info().identity;
  if (std::exchange(last_identity_, identity) != identity) {
    if (const Status kept = ReplaceFile(folder_ / "device", identity); !kept)
      Log(LogLevel::kWarning, "the GPU's name is not kept: {}", kept.error().message);
  }
  return devices_.emplace_back(std::move(*opened)).get();
}

Result<std::string> GpuPlacer::Try(GpuModel& model, const OpContext& cpu,
                                   const DecoderOptions& options, PagePool& pages,
                                   Batcher::DeviceFailed device_failed) {
  HEARTH_ASSIGN(std::string why,
                TryOnGpu(model.model, model.context, {choice_, cpu, options, pages, folder_}));
  model.context.Trim();
  model.model->package().Release();  // The trial has read it.
  if (model.model->Does(Task::kGenerate)) {
    DecoderOptions on_gpu = options;
    on_gpu.gpu = &model.context;
    HEARTH_ASSIGN(auto decoder, CreateDecoder(model.model, *cpu.threads, on_gpu));
    model.runner =
        std::make_unique<Runner>(std::move(decoder), StepCosts(), std::move(device_failed));
  }
  last_used_ = &model.context.device();
  return why;
}

void GpuPlacer::CloseIfUnused() {
  if (devices_.empty() || devices_.back().get() == last_used_ || !devices_.back()->driver().Check())
    return;
  std::unique_ptr<gpu::Device> unused = std::move(devices_.back());
  devices_.pop_back();
  aside_([&] { unused.reset(); });
}

uint64_t GpuPlacer::page_bytes() const {
  uint64_t bytes = 0;
  for (const auto& device : devices_) bytes += device->pages().held_bytes();
  return bytes;
}

uint64_t GpuPlacer::spare_page_bytes() const {
  uint64_t bytes = 0;
  for (const auto& device : devices_) bytes += device->pages().spare_bytes();
  return bytes;
}

}  // namespace hearth
