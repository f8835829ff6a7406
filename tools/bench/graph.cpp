#include "tools/bench/graph.h"

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "engine/base/log.h"
#include "engine/generic/generic_run.h"
#include "engine/kernels/kernel_set.h"
#include "engine/model/speech_model.h"

namespace hearth {
namespace {

int64_t OpenSize(const Model& model, const Port& port, size_t axis, size_t rank, int depth) {
  if (axis == 0) return 1;
  if (port.role == Role::kEncoderOutput) return kEncoderPositions;
  if (port.role == Role::kState && axis + 2 == rank)
    return IsCrossState(port.name) ? kEncoderPositions : depth;
  if (port.role == Role::kMask && axis + 1 == rank) return depth + 1;
  if (port.role != Role::kNamed || model.speech() == nullptr) return 1;
  return axis == 1 ? model.speech()->info.mel_bins : kWindowFrames;
}

Result<Tensor> MakeInput(const Model& model, const Port& port, const ValueInfo& value, int depth,
                         const TensorMemory& memory) {
  HEARTH_REQUIRE(value.shape, "input {} has no shape; time it with hearth run --repeat", port.name);
  Shape shape = *value.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == kOpenDimension)
      shape[axis] = OpenSize(model, port, axis, shape.size(), depth);
  }
  HEARTH_ASSIGN(Tensor tensor, memory.Allocate(value.type, shape));
  VisitHeld(value.type, [&]<class T>(T) {
    std::fill_n(tensor.data<T>(), tensor.size(),
                static_cast<T>(port.role == Role::kPositions ? depth : 1));
  });
  return tensor;
}

}  // namespace

Status TimeGraph(const BenchSetup& setup, const std::string& name, int depth, bool json) {
  HEARTH_ASSIGN(const LoadedModel fresh, LoadedModel::Load(setup));
  const Model* model = fresh.model.get();
  HEARTH_ASSIGN(const GenericProgram* graph, model->FindGraph(name));
  if (const SpeechModel* speech = model->speech()) {
    const int context_length = speech->generation.context_length;
    HEARTH_REQUIRE(depth < context_length,
                   "--depth is {}, and must be less than the model's context of {} tokens", depth,
                   context_length);
  }
  HEARTH_ASSIGN(const KernelSet* kernels, FindKernelSet(setup.decoder.kernel_set));
  ThreadPool threads(setup.threads);
  const OpContext context{
      .kernels = kernels, .threads = &threads, .memory = TensorMemory(), .gpu = fresh.gpu.get()};
  std::vector<NamedTensor> inputs;
  for (const Port& port : graph->inputs) {
    HEARTH_ASSIGN(Tensor tensor,
                  MakeInput(*model, port, graph->values[port.value], depth, context.memory));
    inputs.push_back({port.name, std::move(tensor)});
  }
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  std::map<std::string, double> by_operator;
  for (int round = -setup.warmups; round < setup.runs; ++round) {
    if (round == 0) by_operator.clear();
    HEARTH_ASSIGN(GenericRun run, GenericRun::Start(*graph, context, inputs));
    double total = 0;
    while (!run.done()) {
      const GenericProgram::Instruction& instruction = run.next();
      const Clock::time_point start = Clock::now();
      HEARTH_TRY(run.Step());
      const std::chrono::duration<double, std::milli> spent = Clock::now() - start;
      total += spent.count();
      if (setup.profile && !instruction.only_observed)
        by_operator[instruction.node.node().op] += spent.count() / setup.runs;
    }
    if (round >= 0) times.push_back(total);
  }
  const auto [median, lowest, highest] = Spread::Of(times);
  if (json) {
    const nlohmann::ordered_json result = {{"graph", name},
                                           {"kernel_set", kernels->name},
                                           {"threads", setup.threads},
                                           {"runs", setup.runs},
                                           {"run_ms", median},
                                           {"lowest_ms", lowest},
                                           {"highest_ms", highest},
                                           {"ms_by_operator", by_operator}};
    fmt::print("{}\n", result.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
    return {};
  }
  fmt::print("{} runs: median {:.3f} ms, from {:.3f} to {:.3f}\n", setup.runs, median, lowest,
             highest);
  for (const auto& [op, time] : by_operator) fmt::print("{:>10.3f} ms  {}\n", time, Printable(op));
  return {};
}

}  // namespace hearth
