#include "daemon/model_cache.h"

#include <unistd.h>

#include <ctime>

#include "engine/base/log.h"
#include "engine/package/header.h"
#include "engine/runtime/tensor_program.h"
#include "engine/text/text_model.h"

namespace hearth {
namespace {

void DescribePorts(const TensorProgram& graph, std::span<const Port> ports,
                   google::protobuf::RepeatedPtrField<ipc::Tensor>& out) {
  for (const Port& port : ports) {
    const ValueInfo& value = graph.values[port.value];
    ipc::Tensor& tensor = *out.Add();
    tensor.set_name(port.name);
    tensor.set_type(static_cast<int>(value.type));
    if (value.shape) tensor.mutable_shape()->Assign(value.shape->begin(), value.shape->end());
  }
}

ipc::ModelInfo Describe(const Model& model, const std::string& name) {
  const ModelInfo& info = model.info();
  ipc::ModelInfo described;
  described.set_name(name);
  described.set_content_hash(info.content_hash);
  described.set_added_unix_seconds(std::time(nullptr));
  described.set_file_bytes(info.file_bytes);
  described.set_format_version(info.format_version);
  described.set_quantization(info.quantization);
  described.set_parameters(info.parameters);
  if (const TensorProgram* graph = model.graph()) {
    DescribePorts(*graph, graph->inputs, *described.mutable_inputs());
    DescribePorts(*graph, graph->outputs, *described.mutable_outputs());
  }
  if (!model.CheckGenerates()) return described;
  described.set_vocabulary_size(info.vocabulary_size);
  described.set_context_length(info.context_length);
  described.set_layers(info.layers);
  described.set_kv_type(std::string(Name(info.kv_type)));
  described.set_has_tokenizer(model.text() != nullptr);
  described.set_has_chat_template(model.text() != nullptr && model.text()->has_chat_template());
  for (const TokenId token : info.defaults.end_tokens) described.add_end_tokens(token);
  ipc::Sampling& sampling = *described.mutable_default_sampling();
  sampling.set_temperature(info.defaults.sampling.temperature);
  sampling.set_top_k(info.defaults.sampling.top_k);
  sampling.set_top_p(info.defaults.sampling.top_p);
  sampling.set_min_p(info.defaults.sampling.min_p);
  sampling.set_repetition_penalty(info.defaults.sampling.repetition_penalty);
  return described;
}

}  // namespace

Result<std::shared_ptr<const ServedModel>> ModelCache::Load(const std::string& name) {
  if (const auto found = loaded_.find(name); found != loaded_.end()) return found->second;
  HEARTH_ASSIGN(const ipc::ModelInfo info, registry_.Find(name));
  auto model = Model::Load(registry_.store().PathOf(info.content_hash()), &operators_);
  if (!model) {
    Log(LogLevel::kError, "cannot load model '{}': {}", name, model.error().message);
    return Fail(model.error().code, "cannot load model '{}': {}; add the model again", name,
                model.error().message);
  }
  const auto served = std::make_shared<ServedModel>();
  served->name = name;
  served->model = std::move(*model);
  Log(LogLevel::kInfo, "loaded model '{}'", name);
  return loaded_[name] = served;
}

void ModelCache::Retire(const std::string& name) {
  if (const auto entry = loaded_.extract(name)) entry.mapped()->retired = true;
}

std::vector<std::string> ModelCache::LoadedNames() const {
  std::vector<std::string> names;
  names.reserve(loaded_.size());
  for (const auto& [name, model] : loaded_) names.push_back(name);
  return names;
}

Status CheckMagic(int file) {
  auto start = kPackageMagic;
  if (pread(file, start.data(), start.size(), 0) <= 0 || start == kPackageMagic) return {};
  return Fail(ErrorCode::kBadFile,
              "the file is not a Hearth package; hearth-convert makes one from an ONNX model");
}

Result<ipc::ModelInfo> InspectPackage(const IncomingPackage& package, const std::string& name,
                                      const OperatorSet& operators) {
  HEARTH_ASSIGN(const auto model, Model::Load(package.path(), &operators));
  HEARTH_TRY(model->VerifyContent());
  return Describe(*model, name);
}

}  // namespace hearth
