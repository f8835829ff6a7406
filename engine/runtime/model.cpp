#include "engine/runtime/model.h"

#include <map>
#include <set>

#include "engine/ops/operators.h"
#include "engine/package/package.h"
#include "engine/runtime/program.h"
#include "engine/runtime/tensor_program.h"
#include "engine/text/text_model.h"

namespace hearth {
namespace {

// Tables of positions are mostly computed, not learned.
uint64_t CountParameters(const PackageDescription& description) {
  const GraphInfo& graph = description.graphs[0];
  std::set<int> learned;
  for (const NodeInfo& node : graph.nodes) {
    if (node.op == op::kRotary || node.op == op::kPositionRows) continue;
    for (const int id : node.inputs) {
      if (id != kNone && graph.values[id].tensor != kNone) learned.insert(graph.values[id].tensor);
    }
  }
  uint64_t count = 0;
  for (const int tensor : learned) count += *ElementCount(description.tensors[tensor].shape);
  return count;
}

ModelInfo Summarize(const Package& package, const Program* decoder) {
  const PackageDescription& description = package.description();
  ModelInfo info{.content_hash = package.ContentHashText(),
                 .file_bytes = package.header().file_bytes,
                 .format_version = package.header().version,
                 .parameters = CountParameters(description)};
  if (decoder != nullptr) {
    info.vocabulary_size = decoder->logits.width;
    info.context_length = description.generation->context_length;
    info.layers = decoder->attention_layers;
    info.kv_type = description.generation->kv_type;
    info.defaults = description.generation->defaults;
    info.tokens_input = description.graphs[0].inputs[0].name;
    info.logits_output = description.graphs[0].outputs[0].name;
  }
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

Result<std::shared_ptr<const Model>> Model::Load(const Path& path, const OperatorSet* operators) {
  std::shared_ptr<Model> model(new Model);
  HEARTH_ASSIGN(Package opened, Package::Open(path));
  model->package_ = std::make_unique<Package>(std::move(opened));
  const Package& package = *model->package_;
  const PackageDescription& description = package.description();
  if (description.graphs.size() == 1 && description.graphs[0].kind == GraphKind::kTensors) {
    HEARTH_ASSIGN(TensorProgram graph,
                  TensorProgram::Build(description.graphs[0],
                                       operators != nullptr ? *operators : OperatorSet(),
                                       description.tensors, package.weights()));
    model->graph_ = std::make_unique<TensorProgram>(std::move(graph));
  } else {
    HEARTH_ASSIGN(Program program, Program::Build(description, package.weights()));
    model->program_ = std::make_unique<Program>(std::move(program));
  }
  if (!description.text.empty()) {
    HEARTH_ASSIGN(model->text_, TextModel::Open(description.text));
  }
  model->info_ = Summarize(package, model->program_.get());
  return model;
}

Status Model::CheckGenerates() const {
  if (program_) return {};
  return Fail(ErrorCode::kUnsupported,
              "the package holds a graph on tensors, not a language model that generates; hearth "
              "run runs it");
}

size_t Model::PageBytes(KvType type) const { return program_->page_bytes[static_cast<int>(type)]; }

Status Model::VerifyContent() const { return package_->VerifyContent(); }

}  // namespace hearth
