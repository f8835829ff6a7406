// Packages, and the files that they are made of.
#include <tuple>

#include "converter/adapter/convert_adapter.h"
#include "converter/checkpoint/import_checkpoint.h"
#include "converter/convert.h"
#include "converter/onnx/safetensors.h"
#include "engine/fused/plan/adapter.h"
#include "engine/kernels/kernel_set.h"
#include "engine/package/package.h"
#include "engine/tasks/check/known_answers.h"
#include "engine/tensor/npy.h"
#include "engine/text/text_model.h"
#include "engine/text/tokenizer.h"
#include "tests/fuzz/targets.h"
#include "tests/support/resealed.h"

namespace hearth::fuzz {
namespace {

// As a daemon's budget would.
constexpr uint64_t kMemoryBytes = 16 << 20;

void ConvertAndLoad(const Path& source) {
  const Path package = "converted.hearth";
  const ConvertOptions options{
      .source = source, .output = package, .answer_tensor_bytes = kMemoryBytes};
  if (!Convert(options).ok()) return;
  const auto model = Model::Load(package);
  Require(model.has_value(), model ? "" : model.error().message);
}

}  // namespace

void Package(std::string_view data) {
  std::ignore = Model::Load(WriteInput("model.hearth", data));
  const Path resealed = WriteInput("model.hearth", Resealed(std::string(data)));
  if (const auto own = hearth::Package::Open(resealed); own && (*own)->description().adapter) {
    static const auto base = Model::Load(Path(kModels) / "tiny.hearth").value();
    std::ignore = Adapter::Build(**own, base->package());
  }
  const auto model = Model::Load(resealed);
  if (!model) return;
  if (const TextModel* text = (*model)->text()) {
    const ChatMessage question{"user", "Où est la 42e rue ? 你好"};
    text->tokenizer().Decode(text->EncodeChat({&question, 1}, {}).value_or(std::vector{1, 2}));
  }
  const bool generates = (*model)->Does(Task::kGenerate);
  if (generates ? WorkingBytes(**model, {}) + (*model)->Layout(KvType::kF32).MostBytes(1, 1) >
                      kMemoryBytes
                : (*model)->known_answers() == nullptr) {
    return;
  }
  static ThreadPool threads(1);
  const OpContext context{&SupportedKernelSets().front(), &threads, TensorMemory(kMemoryBytes)};
  PagePool pages;
  AnswerRun run(*model, pages);
  while (!run.done() && run.Step(context)) {
  }
}

void Onnx(std::string_view data) { ConvertAndLoad(WriteInput("model.onnx", data)); }

// config.json, and after a NUL the safetensors. Without those, the graph is only built.
void Checkpoint(std::string_view data) {
  // The rotary tables of a longer context take long to compute, and hold nothing new.
  constexpr int kLongestContext = 2048;
  const size_t cut = data.find('\0');
  const bool has_weights = cut != data.npos;
  const Path folder = WriteInput("config.json", data.substr(0, cut)).parent_path();
  const Path weights = WriteInput("model.safetensors", has_weights ? data.substr(cut + 1) : "");
  if (!has_weights) std::filesystem::remove(weights);
  Diagnostics diagnostics;
  const auto imported = ImportCheckpoint(folder, {.needs_weights = false}, diagnostics);
  Require(imported.has_value() == diagnostics.ok(), "a refusal has no reason");
  if (imported && has_weights && imported->context_length <= kLongestContext)
    ConvertAndLoad(folder);
}

// model.onnx.json, and after a NUL the graph.
void PiperVoice(std::string_view data) {
  const size_t cut = std::min(data.find('\0'), data.size());
  WriteInput("model.onnx.json", data.substr(0, cut));
  Onnx(data.substr(std::min(cut + 1, data.size())));
}

// adapter_config.json, and after a NUL the safetensors.
void AdapterFolder(std::string_view data) {
  const size_t cut = std::min(data.find('\0'), data.size());
  WriteInput("adapter_config.json", data.substr(0, cut));
  const Path weights =
      WriteInput("adapter_model.safetensors", data.substr(std::min(cut + 1, data.size())));
  ConvertAdapter(weights.parent_path(), Path(kModels) / "tiny.hearth", "converted.hearth");
}

void Npy(std::string_view data) {
  const auto tensor = ParseNpy(std::as_bytes(std::span(data)), TensorMemory(kMemoryBytes));
  if (!tensor) return;
  Require(WriteNpy("copy.npy", *tensor).has_value(), "it cannot be written");
  const auto copy = ReadNpy("copy.npy", TensorMemory());
  Require(copy && copy->shape() == tensor->shape(), "it does not come back");
}

void Safetensors(std::string_view data) {
  const auto tensors = OpenSafetensors(WriteInput("model.safetensors", data));
  if (!tensors) return;
  for (const auto& [name, tensor] : *tensors) {
    if (tensor.type == ElementType::kUndefined) continue;
    Require(tensor.bytes.size() == StorageBytes(tensor.type, tensor.shape), name + " is cut");
    std::ignore = tensor.ToTensor(TensorMemory(kMemoryBytes));
  }
}

}  // namespace hearth::fuzz
