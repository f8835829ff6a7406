#include "daemon/registry/model_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <ctime>

#include "daemon/base/names.h"
#include "engine/base/extension.h"
#include "engine/base/log.h"
#include "engine/generic/generic_program.h"
#include "engine/model/speech_model.h"
#include "engine/package/package.h"
#include "engine/tasks/speak/voice.h"
#include "engine/text/text_model.h"

namespace hearth {
namespace {

// 0 if there is no such file.
ino_t InodeOf(const Path& path) {
  struct stat info {};
  return stat(path.c_str(), &info) == 0 ? info.st_ino : 0;
}

void DescribePorts(const GenericProgram& graph, std::span<const Port> ports,
                   google::protobuf::RepeatedPtrField<ipc::Tensor>& out) {
  for (const Port& port : ports) {
    const ValueInfo& value = graph.values[port.value];
    ipc::Tensor& tensor = *out.Add();
    tensor.set_name(port.name);
    tensor.set_type(static_cast<int>(value.type));
    if (value.shape) tensor.mutable_shape()->Assign(value.shape->begin(), value.shape->end());
  }
}

// An adapter has no more of its own; the registry fills in the rest from its base.
ipc::ModelInfo DescribePackage(const Package& package, const std::string& name) {
  ipc::ModelInfo described;
  described.set_name(name);
  described.set_content_hash(package.ContentHashText());
  described.set_added_unix_seconds(std::time(nullptr));
  described.set_file_bytes(package.header().file_bytes);
  described.set_format_version(package.header().version);
  if (const auto& adapter = package.description().adapter)
    described.set_base_hash(adapter->base_hash);
  return described;
}

Result<ipc::ModelInfo> Describe(const Model& model, const std::string& name) {
  const ModelInfo& info = model.info();
  ipc::ModelInfo described = DescribePackage(model.package(), name);
  described.set_quantization(info.quantization);
  described.set_parameters(info.parameters);
  if (const GenericProgram* graph = model.generic()) {
    DescribePorts(*graph, graph->inputs, *described.mutable_inputs());
    DescribePorts(*graph, graph->outputs, *described.mutable_outputs());
  }
  const PackageDescription& description = model.package().description();
  for (const TaskInfo& task : description.tasks) described.add_tasks(std::string(Name(task.task)));
  if (!description.why_no_task.empty()) described.set_why_no_task(description.why_no_task);
  if (description.pictures) described.set_takes_pictures(true);
  if (const EmbeddingInfo* embedding = model.embedding()) {
    if (model.Does(Task::kEmbed)) described.set_embedding_width(embedding->width);
    for (const auto& [prompt_name, text] : embedding->prompts)
      described.add_prompt_names(prompt_name);
    described.set_context_length(embedding->max_tokens);
  }
  described.set_has_tokenizer(model.text() != nullptr);
  if (const SpeechModel* speech = model.speech()) {
    described.set_transcribes(true);
    for (const Language& language : speech->info.languages) described.add_languages(language.code);
    if (speech->info.languages.empty()) described.add_languages("en");
  }
  if (model.Does(Task::kSpeak)) {
    HEARTH_ASSIGN(const Voice voice, Voice::Decode(description.voice));
    described.set_sample_rate(voice.sample_rate);
    for (const std::string& code : voice.languages) described.add_languages(code);
    for (const Speaker& speaker : voice.speakers) described.add_voices(speaker.name);
  }
  if (!model.Does(Task::kGenerate)) return described;
  described.set_vocabulary_size(info.vocabulary_size);
  described.set_context_length(info.context_length);
  described.set_layers(info.layers);
  described.set_kv_type(std::string(Name(info.kv_type)));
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

Result<ipc::ModelInfo> Inspect(const Path& path, const std::string& name,
                               const OperatorSet& operators, bool verifies) {
  HEARTH_ASSIGN(std::unique_ptr<const Package> package, Package::Open(path));
  if (package->description().adapter) {
    if (verifies) HEARTH_TRY(package->VerifyContent());
    return DescribePackage(*package, name);
  }
  package.reset();
  HEARTH_ASSIGN(const auto model, Model::Load(path, &operators));
  if (verifies) HEARTH_TRY(model->package().VerifyContent());
  return Describe(*model, name);
}

}  // namespace

// Deleting a file does a mapping no harm, and one that is renamed over it is another inode.
bool ModelCache::IsCurrent(const ServedModel& served) {
  const ino_t now = InodeOf(served.path);
  return (now == 0 || now == served.inode) && served.model->package().CheckIntact() &&
         (!served.base || (!served.base->retired && IsCurrent(*served.base)));
}

Result<std::shared_ptr<ServedModel>> ModelCache::Map(const Registry::Entry& entry) {
  auto served = std::make_shared<ServedModel>();
  served->name = entry.info.name();
  served->path = entry.path;
  served->inode = InodeOf(entry.path);
  for (auto& [other_name, weak] : loaded_) {
    const auto other = weak.lock();
    if (!other || other->path != entry.path) continue;
    // Names of one package share its memory and its steps.
    if (IsCurrent(*other)) {
      served->model = other->model;
      served->inode = other->inode;
      served->base = other->base;
    } else {
      other->retired = true;
      weak.reset();
    }
  }
  if (!served->model && entry.info.has_base_hash()) {
    HEARTH_ASSIGN(served->base, LoadBase(entry.info.base_hash()));
    HEARTH_ASSIGN(served->model, Model::LoadAdapter(entry.path, served->base->model));
  } else if (!served->model) {
    HEARTH_ASSIGN(served->model, Model::Load(entry.path, &operators_));
  }
  if (!entry.info.read_only() && served->hash() != entry.info.content_hash())
    return Fail(ErrorCode::kBadFile, "{} holds another package", entry.path.string());
  served->text_hash = served->model->TextHash();
  return served;
}

Result<std::shared_ptr<const ServedModel>> ModelCache::LoadBase(const std::string& hash) {
  const std::string key = '@' + hash;
  if (auto found = loaded_[key].lock(); found && IsCurrent(*found)) return found;
  HEARTH_ASSIGN(const Registry::Entry entry, registry_.FindBase(hash));
  HEARTH_ASSIGN(auto served, Map(entry));
  loaded_[key] = served;
  return served;
}

Result<std::shared_ptr<const ServedModel>> ModelCache::Load(const std::string& name) {
  std::erase_if(loaded_, [](const auto& entry) { return entry.second.expired(); });
  if (auto found = loaded_[name].lock(); found && IsCurrent(*found)) return found;
  HEARTH_ASSIGN(const Registry::Entry entry, registry_.Find(name));
  const auto served = Map(entry);
  if (!served) return CannotLoad(name, served.error());
  loaded_[name] = *served;
  return *served;
}

Failure CannotLoad(const std::string& name, const Error& cause) {
  Log(LogLevel::kError, "cannot load model '{}': {}", name, cause.message);
  return Fail(cause.code, "cannot load model '{}': {}; add the model again", name, cause.message);
}

void ModelCache::Retire(const std::string& name) {
  std::erase_if(loaded_, [&](const auto& entry) {
    const auto served = entry.second.lock();
    if (!served || served->name != name) return false;
    served->retired = true;
    return true;
  });
}

Status CheckMagic(int file) {
  auto start = kPackageMagic;
  if (pread(file, start.data(), start.size(), 0) <= 0 || start == kPackageMagic) return {};
  return Fail(ErrorCode::kBadFile,
              "the file is not a Hearth package; hearth-convert makes one from an ONNX model");
}

Result<ipc::ModelInfo> InspectPackage(const IncomingPackage& package, const std::string& name,
                                      const OperatorSet& operators) {
  return Inspect(package.path(), name, operators, /*verifies=*/true);
}

Registry::ModelDir ScanModelDir(const Path& folder, const OperatorSet& operators) {
  Registry::ModelDir model_dir;
  if (folder.empty()) return model_dir;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    const Path& path = entry->path();
    if (!HasExtension(path, ".hearth")) continue;
    const std::string name = path.stem();
    const auto model = CheckName("model name", name).and_then([&] {
      return Inspect(path, name, operators, /*verifies=*/false);
    });
    if (!model) {
      Log(LogLevel::kError, "cannot serve {}: {}", path.string(), model.error().message);
      continue;
    }
    ipc::ModelInfo& info = (model_dir[name] = {*model, path}).info;
    info.clear_added_unix_seconds();
    info.set_read_only(true);
  }
  if (error) Log(LogLevel::kError, "cannot read {}: {}", folder.string(), error.message());
  return model_dir;
}

}  // namespace hearth
