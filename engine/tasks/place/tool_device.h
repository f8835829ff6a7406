// The device of a program that runs one model by itself, such as `hearth run`.
#pragma once

#include "engine/tasks/place/placement.h"

namespace hearth {

struct ToolDevice {
  // Fails if the choice is kVulkan and there is no device. Pipelines and verdicts are kept in the
  // user's cache folder.
  static Result<ToolDevice> Choose(DeviceChoice choice, const std::shared_ptr<const Model>& model,
                                   const OpContext& cpu, const DecoderOptions& options);

  std::unique_ptr<gpu::Device> device;
  std::unique_ptr<gpu::ModelContext> gpu;  // Null if the model stays on the CPU.
  std::string name = "cpu";
  std::string why;
};

}  // namespace hearth
