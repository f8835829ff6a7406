#include "engine/tasks/place/placement.h"

#include "engine/fused/vulkan/step_summary.h"
#include "engine/tasks/check/known_answers.h"
#include "engine/tasks/place/race.h"
#include "engine/tasks/place/verdicts.h"

namespace hearth {
namespace {

Status CheckAnswers(const std::shared_ptr<const Model>& model, const OpContext& context,
                    PagePool& pages) {
  AnswerRun run(model, pages);
  while (!run.done()) HEARTH_TRY(run.Step(context));
  if (const Status right = run.Judge(); !right) return InContext("on the GPU", right.error());
  return {};
}

// All that a race's outcome depends on, beside the package.
std::string ConditionsOf(const Model& model, const gpu::ModelContext& gpu, const GpuTrial& trial) {
  return fmt::format("{} {} {} {} {}", gpu.device().info().identity, trial.cpu.kernels->name,
                     trial.cpu.threads->threads(),
                     Name(trial.options.kv_type.value_or(model.info().kv_type)), kNumericsVersion);
}

}  // namespace

Status CheckGpuTakes(const Model& model, const DecoderOptions& options) {
  const FusedProgram* decoder = model.cross() != nullptr ? &model.cross()->decoder : model.fused();
  if (decoder == nullptr) {
    const bool has_decoder = model.Does(Task::kGenerate) || model.Does(Task::kTranscribe);
    return Fail(ErrorCode::kDevice, "a GPU does not take {}",
                has_decoder ? "its decoder, which is on the generic path"
                            : "its graph, which is no decoder's");
  }
  const auto rows = static_cast<uint32_t>(options.step_rows);
  const Result<gpu::StepSummary> step =
      gpu::SummarizeStep(*decoder, model.info().kv_type,
                         {rows, std::min(rows, static_cast<uint32_t>(options.logit_rows))});
  if (step) return {};
  return Fail(ErrorCode::kDevice, "a GPU does not take {}", step.error().message);
}

Result<std::string> TryOnGpu(const std::shared_ptr<const Model>& model, gpu::ModelContext& gpu,
                             const GpuTrial& trial) {
  const uint64_t memory = gpu.device().info().memory_bytes;
  if (model->info().file_bytes > memory) {
    return Fail(ErrorCode::kDevice, "it has {} bytes, and the GPU only {}",
                model->info().file_bytes, memory);
  }
  OpContext on_gpu = trial.cpu;
  on_gpu.gpu = &gpu;
  const bool races = trial.choice != DeviceChoice::kVulkan;
  if (races && model->known_answers() == nullptr)
    return Fail(ErrorCode::kDevice, "it has no known answers by which to check a GPU");
  const Path file = trial.verdicts.empty() ? Path() : trial.verdicts / model->info().content_hash;
  const std::string conditions = ConditionsOf(*model, gpu, trial);
  std::optional<Verdict> verdict =
      races ? ReadVerdict(file, conditions) : Verdict{true, "the device is set to vulkan"};
  if (!verdict || verdict->takes_gpu) {
    if (model->known_answers() != nullptr) HEARTH_TRY(CheckAnswers(model, on_gpu, trial.pages));
    HEARTH_TRY(CompareWithCpu(model, on_gpu, trial.options, trial.pages));
  }
  if (!verdict) {
    HEARTH_ASSIGN(verdict, Race(model, on_gpu, trial.options, trial.pages));
    if (!file.empty()) WriteVerdict(file, conditions, *verdict);
  }
  if (verdict->takes_gpu) return verdict->why;
  return Fail(ErrorCode::kDevice, "{}", verdict->why);
}

}  // namespace hearth
