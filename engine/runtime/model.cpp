#include "engine/runtime/model.h"

#include <map>
#include <set>

#include "engine/ops/operators.h"
#include "engine/package/package.h"
#include "engine/runtime/program.h"
#include "engine/text/text_model.h"

namespace hearth {
namespace {

// Rotary tables are computed, not learned.
uint64_t CountParameters(const PackageDescription& description) {
  const GraphInfo& graph = description.graphs[0];
  std::set<int> learned;
  for (const NodeInfo& node : graph.nodes) {
    if (node.op == op::kRotary) continue;
    for (const int id : node.inputs) {
      if (id != kNone && graph.values[id].tensor != kNone) learned.insert(graph.values[id].tensor);
    }
  }
  uint64_t count = 0;
  for (const int tensor : learned) count += *ElementCount(description.tensors[tensor].shape);
  return count;
}

ModelInfo Summarize(const Package& package, const Program& program) {
  const PackageDescription& description = package.description();
  ModelInfo info{.content_hash = package.ContentHashText(),
                 .file_bytes = package.header().file_bytes,
                 .format_version = package.header().version,
                 .parameters = CountParameters(description),
                 .vocabulary_size = program.logits.width,
                 .context_length = description.generation->context_length,
                 .layers = program.attention_layers,
                 .kv_type = description.generation->kv_type,
                 .defaults = description.generation->defaults};
  std::map<int, uint64_t> weights_by_bits;
  for (const TensorInfo& tensor : description.tensors) {
    if (tensor.quantized) weights_by_bits[tensor.quantized->bits] += *ElementCount(tensor.shape);
  }
  info.quantization = weights_by_bits.empty()                   ? "f32"
                      : weights_by_bits[4] > weights_by_bits[8] ? "q4"
                                                                : "q8";
  return info;
}

}  // namespace

Model::Model() = default;
Model::~Model() = default;

Result<std::shared_ptr<const Model>> Model::Load(const Path& path) {
  std::shared_ptr<Model> model(new Model);
  HEARTH_ASSIGN(Package opened, Package::Open(path));
  model->package_ = std::make_unique<Package>(std::move(opened));
  const Package& package = *model->package_;
  HEARTH_ASSIGN(Program program, Program::Build(package.description(), package.weights()));
  model->program_ = std::make_unique<Program>(std::move(program));
  if (!package.description().text.empty()) {
    HEARTH_ASSIGN(model->text_, TextModel::Open(package.description().text));
  }
  model->info_ = Summarize(package, *model->program_);
  return model;
}

size_t Model::PageBytes(KvType type) const { return program_->page_bytes[static_cast<int>(type)]; }

Status Model::VerifyContent() const { return package_->VerifyContent(); }

}  // namespace hearth
