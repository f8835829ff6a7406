// The part of MemoryManager that moves models to the GPU and back, and counts their memory there.
#include "daemon/memory/memory_manager.h"
#include "engine/base/log.h"

namespace hearth {
namespace {

// The copy of the weights takes the place of the mapped package.
uint64_t BytesBeyondPackage(const GpuModel& gpu) {
  return gpu.context.bytes() -
         std::min(gpu.context.weight_bytes(), Budget::PackageBytes(*gpu.model));
}

}  // namespace

uint64_t MemoryManager::BytesToHold(const Model& model) {
  const auto resident = Find(&model);
  if (resident == models_.end() || !resident->gpu) return budget_.BytesToHold(model);
  // As a draft model it runs on the CPU too.
  if (resident->runner) return budget_.BytesToHold(model) + resident->gpu->context.bytes();
  return Budget::PackageBytes(model) + BytesBeyondPackage(*resident->gpu);
}

bool MemoryManager::NeedsTrial(const Model& model) {
  Resident& resident = *Find(&model.base());
  if (resident.why) return false;
  if (resident.gpu) return true;
  const Status may = gpus_.CheckMayTake(model.base(), budget_.options);
  if (!may) resident.why = may.error().message;
  return may.has_value();
}

void MemoryManager::RunTrial(const Model& model, const OpContext& cpu) {
  Resident& resident = *Find(&model.base());
  const auto make_room = [this] {
    EvictAtOnce(0);
    return Shortfall(0) == 0;
  };
  Result<TrialGuard> guard = gpus_.BeginTrial(model.base());
  const Result<std::string> why = [&]() -> Result<std::string> {
    if (!guard) return Failure(guard.error());
    HEARTH_ASSIGN(gpu::Device * device, gpus_.Open());
    const auto gpu = resident.gpu =
        std::make_shared<GpuModel>(resident.served->model, *device, make_room);
    auto tried = gpus_.Try(*gpu, cpu, budget_.options, pages_,
                           [this, own = gpu.get()](const Error& error) { LeaveGpu(*own, error); });
    if (!tried && !device->driver().Check()) guard->CountAsFailed();
    return tried;
  }();
  if (!why && resident.gpu) {
    LeaveGpu(*resident.gpu, why.error());
    // A trial that ran out of memory has left its model's buffers there.
    if (std::ranges::none_of(models_, [](const Resident& each) { return each.gpu != nullptr; }))
      gpus_.CloseIfUnused();
    return;
  }
  resident.why = why ? *why : why.error().message;
  Log(LogLevel::kInfo, "model '{}' runs on {}: {}", resident.served->name,
      why ? resident.gpu->context.device().info().name : "the CPU", *resident.why);
  mailbox_.Post([] {});  // As in LeaveGpu.
}

std::shared_ptr<GpuModel> MemoryManager::GpuOf(const Model& model) {
  const auto resident = Find(&model.base());
  return resident != models_.end() && resident->why ? resident->gpu : nullptr;
}

std::string MemoryManager::DeviceKey(const GpuModel* gpu) {
  return gpu != nullptr ? gpu->context.device().info().identity : "";
}

void MemoryManager::LeaveGpu(const GpuModel& failed, const Error& error) {
  gpu::Device& device = failed.context.device();
  const bool is_lost = !device.driver().Check();
  std::set<std::string> packages;
  for (Resident& each : models_) {
    if (!each.gpu || &each.gpu->context.device() != &device) continue;
    // A trial that is under way will meet the loss itself.
    if (each.gpu.get() != &failed && (!is_lost || !each.why)) continue;
    each.gpu_failed = is_lost || error.code == ErrorCode::kNumerical;
    Log(each.why || each.gpu_failed ? LogLevel::kWarning : LogLevel::kInfo,
        "model '{}' {} the CPU: {}", each.served->name, each.why ? "moves to" : "runs on",
        error.message);
    each.why = error.message;
    each.gpu.reset();
    for (const Resident& user : models_) {
      if (&user.served->model->base() == each.served->model.get())
        packages.insert(user.served->hash());
    }
  }
  idle_.entries().remove_if([&](const IdleKv& entry) {
    return entry.sequence.allocator() == &device.pages() &&
           (is_lost || packages.contains(entry.scope.package));
  });
  // So that the scheduler looks at its jobs again.
  mailbox_.Post([] {});
}

// A request is refused only if it would not fit on the CPU, which needs less. Of several
// requests, some are paused instead.
void MemoryManager::LeaveGpuIfShort() {
  if (!claims_.is_lone) return;
  for (const Resident& each : models_) {
    if (!each.gpu || !each.why || Shortfall(claims_.new_bytes) == 0) continue;
    each.gpu->context.Trim();
    if (Shortfall(claims_.new_bytes) == 0) return;
    return LeaveGpu(*each.gpu,
                    {ErrorCode::kDevice, "a request needed the memory that the GPU took"});
  }
}

void MemoryManager::DescribeDevices(ipc::DaemonStatus& status) {
  uint64_t bytes = gpus_.page_bytes();
  for (const Resident& each : models_) {
    const auto base = Find(&each.served->model->base());
    const std::shared_ptr<GpuModel> gpu = GpuOf(*each.served->model);
    ipc::ModelDevice& described = *status.add_devices();
    described.set_model(each.served->name);
    described.set_device(gpu ? gpu->context.device().info().name : "cpu");
    if (each.gpu) bytes += BytesBeyondPackage(*each.gpu);
    if (base == models_.end()) continue;
    described.set_why(Printable(base->why.value_or(
        base->gpu ? "it is being tried on the GPU" : "it has served only as a draft model")));
    described.set_gpu_failed(base->gpu_failed);
  }
  status.set_gpu_bytes(bytes);
}

}  // namespace hearth
