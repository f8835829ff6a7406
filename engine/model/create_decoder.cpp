#include "engine/fused/cpu/cross_kv.h"
#include "engine/fused/cpu/fused_decoder.h"
#include "engine/fused/vulkan/gpu_cross_kv.h"
#include "engine/fused/vulkan/gpu_decoder.h"
#include "engine/generic/ops/op_call.h"
#include "engine/model/generic_decoder.h"
#include "engine/model/model.h"
#include "engine/package/package.h"

namespace hearth {
namespace {

// Past a few hundred rows a step gains no speed, and only delays other requests.
constexpr int kMaxStepRows = 4096;

}  // namespace

Result<std::unique_ptr<Decoder>> CreateDecoder(std::shared_ptr<const Model> model,
                                               ThreadPool& threads, const DecoderOptions& options) {
  const CrossPrograms* cross = model->cross();
  if (cross == nullptr) HEARTH_TRY(model->CheckDoes(Task::kGenerate));
  if (std::min(options.step_rows, options.logit_rows) < 1 || options.step_rows > kMaxStepRows) {
    return Fail(ErrorCode::kInvalidArgument, "a step must have from 1 to {} rows", kMaxStepRows);
  }
  HEARTH_ASSIGN(const KernelSet* kernels, FindKernelSet(options.kernel_set));
  if (model->generic() != nullptr) {
    return CreateGenericDecoder(std::move(model), {kernels, &threads, options.memory},
                                options.step_rows);
  }
  const StepSetup setup{kernels,
                        &threads,
                        options.kv_type.value_or(model->info().kv_type),
                        model->info().context_length,
                        {options.step_rows, std::min(options.logit_rows, options.step_rows)},
                        cross != nullptr ? model->info().encoder_tokens : 0};
  std::shared_ptr<const FusedProgram> program(model,
                                              cross != nullptr ? &cross->decoder : model->fused());
  if (options.gpu == nullptr)
    return CreateFusedDecoder(std::move(program), setup, options.profile, options.observer);
  HEARTH_REQUIRE(options.profile == nullptr && !options.observer,
                 "a GPU runs many operators at once, so only the CPU can show or time each");
  HEARTH_TRY(program->package->VerifyWeights(threads));
  const DecoderLimits limits = LimitsOf(*program, setup);
  return gpu::CreateGpuDecoder(std::move(program), limits, setup.kv_type, *options.gpu);
}

Result<std::unique_ptr<CrossKvWriter>> StartCrossKv(const Model& model, Tensor encoder_output,
                                                    KvType kv_type, const OpContext& context) {
  if (context.gpu == nullptr) {
    return StartCpuCrossKv(*model.cross(), std::move(encoder_output),
                           {context.kernels, context.threads, kv_type});
  }
  HEARTH_TRY(model.package().VerifyWeights(*context.threads));
  return gpu::StartGpuCrossKv(*model.cross(), std::move(encoder_output), kv_type, *context.gpu);
}

uint64_t WorkingBytes(const Model& model, const DecoderOptions& options) {
  if (model.fused() == nullptr || model.adapter() != nullptr) return 0;
  const auto [all, sampled] = model.fused()->floats_per_row;
  return (all * options.step_rows + (sampled + model.fused()->draft_floats) *
                                        std::min(options.logit_rows, options.step_rows)) *
         sizeof(float);
}

Result<std::string_view> ResolveKernelSet(std::string_view requested) {
  HEARTH_ASSIGN(const KernelSet* kernels, FindKernelSet(requested));
  return kernels->name;
}

}  // namespace hearth
