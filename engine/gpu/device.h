// A GPU, opened through the Vulkan module.
//
//   HEARTH_ASSIGN(const auto device, gpu::Device::Open({.takes_software = true}));
//   gpu::ModelContext context(*device);
//   HEARTH_ASSIGN(const auto decoder, CreateDecoder(model, threads, {.gpu = &context}));
//
// It belongs to one thread, but for what Do runs. It must outlive all that uses it, KV pages too.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "engine/base/function_ref.h"
#include "engine/gpu/device_pages.h"
#include "engine/gpu/driver.h"

namespace hearth::gpu {

// Runs a task that blocks on another thread, and returns when it is done. The caller's thread may
// do other work in the meantime.
using Aside = std::function<void(FunctionRef<void()> task)>;

struct DeviceOptions {
  bool takes_software = false;
  Path pipeline_cache;  // A file. If empty, pipelines are not kept.
  Aside aside;          // If null, the caller blocks.
};

class Device {
 public:
  // Fails if the process sees no GPU's device node. Loading Vulkan's drivers takes tens of
  // megabytes, which a device without a GPU should keep.
  static Status CheckVisible();

  // Loads the module. Unless the options take software, it checks the above first.
  static Result<std::unique_ptr<Device>> Open(DeviceOptions options);

  const DeviceInfo& info() const { return driver_->info(); }
  Driver& driver() const { return *driver_; }
  DevicePages& pages() { return pages_; }

  // Runs a task that waits for the device, aside. If the task is known to take `work`, and that is
  // soon done, the caller just blocks: it might get its thread back only much later.
  Status Do(FunctionRef<Status()> task, std::optional<uint64_t> work = std::nullopt);

  // Within `work`, Do never goes aside, so that nothing else can delay a measurement.
  Status Blocking(FunctionRef<Status()> work);

  // The rest is for Do's tasks.

  // As Driver::Record, and saves new pipelines.
  Result<std::unique_ptr<Recording>> Record(std::span<const Submission> submissions);

  // In Dispatch::work a second, as last measured. 0 before that.
  double speed() const { return speed_; }
  void set_speed(double speed) { speed_ = speed; }

 private:
  Device(std::unique_ptr<Driver> driver, DeviceOptions options, uint64_t saved_checksum);

  const std::unique_ptr<Driver> driver_;
  const DeviceOptions options_;
  DevicePages pages_;
  std::atomic<uint64_t> saved_checksum_;  // Of the pipelines in the file.
  std::atomic<double> speed_ = 0;
  int blocking_ = 0;
  int waiting_ = 0;  // Tasks that are aside.
};

}  // namespace hearth::gpu
