// Opens the GPU when a model first needs it, and tries models on it. Belongs to the scheduler
// thread.
#pragma once

#include <list>
#include <memory>

#include "daemon/config/config.h"
#include "engine/tasks/generate/batcher.h"
#include "engine/tasks/place/placement.h"
#include "engine/tasks/place/verdicts.h"

namespace hearth {

// What the scheduler needs to run steps of one loaded model, on one device.
struct Runner {
  Runner(std::unique_ptr<Decoder> created, const StepCosts& costs,
         Batcher::DeviceFailed device_failed = nullptr)
      : decoder(std::move(created)), batcher(*decoder, costs, std::move(device_failed)) {}

  std::unique_ptr<Decoder> decoder;
  Batcher batcher;
  int prompt_rows = 0;  // How many prefill rows fit a bounded step, as measured so far.
  bool favours_short = false;
};

// A model on the GPU. The jobs that run there share it, so it lasts until the last has left.
struct GpuModel {
  GpuModel(std::shared_ptr<const Model> own, gpu::Device& device, std::function<bool()> make_room)
      : model(std::move(own)), context(device, std::move(make_room)) {}

  const std::shared_ptr<const Model> model;
  gpu::ModelContext context;
  std::unique_ptr<Runner> runner;  // Null unless the model generates.
};

class GpuPlacer {
 public:
  GpuPlacer(const Config& config, gpu::Aside aside);

  // Fails, at once, if there is no point in trying the model.
  Status CheckMayTake(const Model& model, const DecoderOptions& options) const;

  // Must outlast Open and Try.
  Result<TrialGuard> BeginTrial(const Model& model) const;

  // These three wait aside. A device that is lost is replaced, a few times.
  Result<gpu::Device*> Open();
  Result<std::string> Try(GpuModel& model, const OpContext& cpu, const DecoderOptions& options,
                          PagePool& pages, Batcher::DeviceFailed device_failed);
  // Frees the driver's memory, unless a model has ever passed its trial on the open device. No
  // GpuModel may be left.
  void CloseIfUnused();

  // Of the device that was last opened, perhaps by an earlier daemon. Empty if there was none.
  const std::string& last_identity() const { return last_identity_; }

  // The memory for KV on every device, and the part of that which holds no block.
  uint64_t page_bytes() const;
  uint64_t spare_page_bytes() const;
  bool is_software() const { return !devices_.empty() && devices_.back()->info().is_software; }

 private:
  const DeviceChoice choice_;
  const Path folder_;
  const gpu::Aside aside_;
  std::string last_identity_;
  // The lost ones stay, since sequences may still name their allocators.
  std::list<std::unique_ptr<gpu::Device>> devices_;
  const gpu::Device* last_used_ = nullptr;
};

}  // namespace hearth
