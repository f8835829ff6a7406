#include "converter/accuracy/samples.h"

#include <algorithm>
#include <set>

#include "converter/graph/sample_inputs.h"
#include "engine/generic/ops/op_call.h"
#include "engine/tensor/npy.h"

namespace hearth {

namespace fs = std::filesystem;

namespace {

int64_t SampleLength(const PackageDescription& package) {
  int64_t length = kSampleLength;
  if (package.embedding) length = std::min<int64_t>(length, package.embedding->max_tokens);
  if (const auto& generation = package.generation) {
    length = std::min<int64_t>(length, generation->context_length);
    if (generation->step_tokens > 0) length = std::min<int64_t>(length, generation->step_tokens);
  }
  return length;
}

}  // namespace

Result<std::vector<std::optional<Path>>> SampleFolders(const std::optional<Path>& samples) {
  if (!samples) return std::vector<std::optional<Path>>(1);
  std::error_code error;
  std::set<Path> inner;
  for (fs::directory_iterator entry(*samples, error), end; entry != end; entry.increment(error)) {
    if (entry->path().extension() == ".npy") return std::vector{samples};
    if (entry->is_directory(error)) inner.insert(entry->path());
  }
  if (inner.empty()) {
    return Fail(ErrorCode::kInvalidArgument,
                "--samples {} is not a folder of .npy files, or of such folders",
                samples->string());
  }
  return std::vector<std::optional<Path>>(inner.begin(), inner.end());
}

Result<Tensors> ReadSample(const Graph& graph, const std::optional<Path>& folder,
                           const PackageDescription& package, const TensorMemory& memory) {
  int64_t length = SampleLength(package);
  std::map<ValueId, Tensor> given;
  for (const ValueId id : graph.inputs) {
    std::error_code ignored;
    const Path file = folder.value_or("") / NpyFileName(graph.values[id].name);
    if (!folder || !fs::exists(file, ignored)) continue;
    HEARTH_ASSIGN(given[id], ReadNpy(file, memory));
    // Token ids set the length of the mask that is seeded beside them.
    if (given[id].rank() == 2) length = given[id].dim(1);
  }
  if (folder && given.empty()) {
    return Fail(ErrorCode::kNotFound, "{} has no file that is named after an input",
                folder->string());
  }
  const auto shapes = SampleShapes(graph, length);
  const TaskInfo* task = package.Find(Task::kGenerate);
  const bool starts_sequence = task != nullptr && task->first == kNone && TakesTokens(graph);
  Tensors inputs;
  for (const ValueId id : graph.inputs) {
    const std::string& name = graph.values[id].name;
    if (!given.contains(id)) {
      HEARTH_REQUIRE(shapes.contains(id), "input {} has no shape; give --input-shape or --samples",
                     name);
      SampleRule rule = SampleRuleFor(graph, id, shapes.at(id));
      // A language model's sequence starts from states of zeros.
      if (starts_sequence && RoleOf(graph, id) == Role::kState)
        rule.fill = SampleRule::Fill::kZeros;
      HEARTH_ASSIGN(given[id], MakeSample(graph.values[id].type, rule, id, memory));
    }
    inputs.push_back({name, given[id]});
  }
  return inputs;
}

}  // namespace hearth
