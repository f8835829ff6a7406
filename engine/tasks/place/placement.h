// Decides whether a model runs on a GPU.
//
//   auto gpu = std::make_unique<gpu::ModelContext>(device);
//   const Result<std::string> why = TryOnGpu(model, *gpu, trial);
//   if (!why) gpu.reset();   // The error says why the model stays on the CPU.
#pragma once

#include "engine/generic/ops/op_call.h"
#include "engine/gpu/device_choice.h"
#include "engine/gpu/model_context.h"
#include "engine/model/model.h"

namespace hearth {

// Fails, naming the part, if no GPU can take the model. It needs no device.
Status CheckGpuTakes(const Model& model, const DecoderOptions& options);

struct GpuTrial {
  DeviceChoice choice;
  OpContext cpu;
  DecoderOptions options;
  PagePool& pages;
  Path verdicts;  // A folder for the outcomes of races. If empty, none is kept.
};

// The model must fit the device, and give its known answers and the CPU's logits there. With kAuto,
// it must also be faster there. Returns why it may stay, and leaves its weights in `gpu`. `model`
// is no adapter.
Result<std::string> TryOnGpu(const std::shared_ptr<const Model>& model, gpu::ModelContext& gpu,
                             const GpuTrial& trial);

}  // namespace hearth
