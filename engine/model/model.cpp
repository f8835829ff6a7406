#include "engine/model/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "engine/base/function_ref.h"
#include "engine/fused/cpu/adapter.h"
#include "engine/fused/cpu/fused_program.h"
#include "engine/generic/generic_program.h"
#include "engine/generic/state_layout.h"
#include "engine/matmul/expert_bank.h"
#include "engine/model/speech_model.h"
#include "engine/package/content_hasher.h"
#include "engine/package/fused_op_names.h"
#include "engine/package/package.h"
#include "engine/text/text_model.h"

namespace hearth {
namespace {

// The tensors that a node reads through an input for which `test` holds.
std::set<int> TensorsOf(std::span<const GraphInfo> graphs,
                        FunctionRef<bool(const NodeInfo&, int input)> test) {
  std::set<int> tensors;
  for (const GraphInfo& graph : graphs) {
    for (const NodeInfo& node : graph.nodes) {
      for (int input = 0; input < std::ssize(node.inputs); ++input) {
        if (node.inputs[input] != kNone && test(node, input))
          tensors.insert(graph.values[node.inputs[input]].tensor);
      }
    }
  }
  tensors.erase(kNone);
  return tensors;
}

// The tensors of which a token reads only a few: the parts of a table, and the inputs of a mixture
// of experts from `first_expert_input` on.
std::set<int> RoutedTensors(std::span<const GraphInfo> graphs, int first_expert_input) {
  const auto is_routed = [&](const NodeInfo& node, int input) {
    return (node.op == op::kExperts && input >= first_expert_input) ||
           (node.op == op::kEmbed && node.inputs.size() > 2);
  };
  std::set<int> routed = TensorsOf(graphs, is_routed);
  for (const int other : TensorsOf(graphs, std::not_fn(is_routed))) routed.erase(other);
  return routed;
}

Result<StateLayout> LayOutStates(const GraphInfo& graph, const GenerationInfo& generation) {
  const auto count = [](std::span<const Port> ports, Role role) {
    return std::ranges::count(ports, role, &Port::role);
  };
  if (count(graph.inputs, Role::kTokens) != 1 || count(graph.outputs, Role::kLogits) != 1 ||
      count(graph.outputs, Role::kState) != std::ssize(generation.states) ||
      count(graph.outputs, Role::kNamed) + 1 + std::ssize(generation.states) !=
          std::ssize(graph.outputs) ||
      generation.vocabulary_size < 1 || generation.vocabulary_size > kMaxDimension) {
    return Fail(ErrorCode::kBadFile, "the graph is not a decoder's");
  }
  return StateLayout::Of(generation.states);
}

ModelInfo Summarize(const Package& package, const FusedProgram* decoder) {
  const PackageDescription& description = package.description();
  ModelInfo info{.content_hash = package.ContentHashText(),
                 .file_bytes = package.header().file_bytes,
                 .metadata_bytes = package.header().weights_offset,
                 .format_version = package.header().version};
  // Tables of positions are mostly computed.
  const auto is_learned = [](const NodeInfo& node, int /*input*/) {
    return node.op != op::kRotary && node.op != op::kPositionRows;
  };
  for (const int tensor : TensorsOf(description.graphs, is_learned)) {
    info.parameters += *ElementCount(description.tensors[tensor].shape);
  }
  for (const int tensor : RoutedTensors(description.graphs, expert_input::kBiases)) {
    info.routed_bytes += description.tensors[tensor].bytes();
  }
  if (const auto& generation = description.generation) {
    info.vocabulary_size = generation->vocabulary_size;
    info.context_length = generation->context_length;
    const bool takes_integers =
        generation->kv_type == KvType::kF16 && SupportedKernelSets().front().prefers_integer_kv;
    info.kv_type = takes_integers ? KvType::kQ16 : generation->kv_type;
    info.defaults = generation->defaults;
  }
  if (decoder != nullptr) {
    info.vocabulary_size = decoder->logits().width;
    info.layers =
        static_cast<int>(decoder->pages.layers.size() + decoder->window_pages.layers.size());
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
  HEARTH_ASSIGN(std::unique_ptr<Package> opened, Package::Open(path));
  if (opened->description().adapter) {
    return Fail(
        ErrorCode::kUnsupported,
        "the package is an adapter, which only the daemon runs: add its base, and then add it");
  }
  for (const int tensor : RoutedTensors(opened->description().graphs, expert_input::kMatrices))
    opened->VerifyOnFirstUse(tensor);
  model->package_ = std::move(opened);
  const Package& package = *model->package_;
  const PackageDescription& description = package.description();
  const OperatorSet own;
  HEARTH_TRY(model->BuildPrograms(operators != nullptr ? *operators : own));
  if (!description.text.empty()) {
    HEARTH_ASSIGN(model->text_, TextModel::Open(description.text));
  }
  if (model->speech_ && !model->text_)
    return Fail(ErrorCode::kBadFile, "the package has no tokenizer");
  if (const auto& embedding = description.embedding;
      embedding && (!model->text_ || model->generic_ == nullptr ||
                    embedding->output >= std::ssize(model->generic_->outputs))) {
    return Fail(ErrorCode::kBadFile, "the package's embedding does not fit its graph");
  }
  model->info_ = Summarize(package, model->fused_.get());
  return model;
}

Result<std::shared_ptr<const Model>> Model::LoadAdapter(const Path& path,
                                                        std::shared_ptr<const Model> base) {
  std::shared_ptr<Model> model(new Model);
  HEARTH_ASSIGN(model->package_, Package::Open(path));
  const Package& package = *model->package_;
  const std::optional<AdapterInfo>& adapter = package.description().adapter;
  if (!adapter || adapter->base_hash != base->info().content_hash || !base->fused_)
    return Fail(ErrorCode::kBadFile, "the package is not an adapter of this base");
  HEARTH_ASSIGN(Adapter built, Adapter::Build(package, base->package()));
  model->adapter_ = std::make_unique<Adapter>(std::move(built));
  ModelInfo& info = model->info_ = base->info();
  info.content_hash = package.ContentHashText();
  info.file_bytes = package.header().file_bytes;
  info.metadata_bytes = package.header().weights_offset;
  info.routed_bytes = 0;
  model->base_ = std::move(base);
  return model;
}

Status Model::BuildPrograms(const OperatorSet& operators) {
  const PackageDescription& description = package_->description();
  std::vector<const GenericProgram*> built(description.graphs.size());
  for (size_t index = 0; index < built.size(); ++index) {
    const GraphInfo& info = description.graphs[index];
    if (info.kind != GraphKind::kGeneric) continue;
    HEARTH_ASSIGN(GenericProgram graph, GenericProgram::Build(info, operators, *package_));
    const auto [entry, added] =
        graphs_.try_emplace(info.name, std::make_unique<GenericProgram>(std::move(graph)));
    if (!added) return Fail(ErrorCode::kBadFile, "the package has two graphs {}", info.name);
    built[index] = entry->second.get();
  }
  if (description.speech) {
    HEARTH_ASSIGN(SpeechModel speech, SpeechModel::Build(description, built, package_.get()));
    speech_ = std::make_unique<SpeechModel>(std::move(speech));
    return {};
  }
  if (built.size() > 1) return {};
  generic_ = built[0];
  if (generic_ == nullptr) {
    HEARTH_ASSIGN(FusedProgram program,
                  FusedProgram::Build(description, description.graphs[0], package_.get()));
    HEARTH_TRY(program.CheckDecoder(/*has_cross_attention=*/false));
    fused_ = std::make_unique<FusedProgram>(std::move(program));
  } else if (description.generation) {
    HEARTH_ASSIGN(StateLayout layout, LayOutStates(description.graphs[0], *description.generation));
    state_layout_ = std::make_unique<StateLayout>(std::move(layout));
  }
  return {};
}

Result<const GenericProgram*> Model::FindGraph(std::string_view name) const {
  std::vector<std::string_view> files;
  std::vector<const GenericProgram*> found;
  for (const auto& [own, graph] : graphs_) {
    if (own == name) return graph.get();
    if (own.starts_with(kSpeechGraphPrefix)) continue;
    files.push_back(own);
    if (own.find(name) != std::string::npos) found.push_back(graph.get());
  }
  if (found.size() == 1) return found[0];
  if (files.empty()) {
    return Fail(ErrorCode::kNotFound, "the package is a fused decoder, which needs no --graph");
  }
  return Fail(ErrorCode::kNotFound, "--graph must name one of {}", fmt::join(files, ", "));
}

Status Model::CheckGenerates() const {
  if (fused() != nullptr || state_layout_) return {};
  if (speech_) {
    return Fail(
        ErrorCode::kUnsupported,
        "the package holds a speech model, not a language model; hearth transcribe uses it");
  }
  return Fail(ErrorCode::kUnsupported,
              "the package holds a graph on tensors, not a language model that generates; hearth "
              "run runs it");
}

const EmbeddingInfo* Model::embedding() const {
  const auto& embedding = base().package_->description().embedding;
  return embedding ? &*embedding : nullptr;
}

const KnownAnswers* Model::known_answers() const {
  const auto& known = package_->description().known_answers;
  return known ? &*known : nullptr;
}

SequenceLayout Model::Layout(KvType type) const {
  return fused() != nullptr ? fused()->Layout(type) : state_layout_->sequence();
}

std::string Model::TextHash() const {
  if (text() == nullptr) return "";
  ContentHasher hasher;
  hasher.Add(base().package_->description().text);
  return fmt::format("{:02x}", fmt::join(hasher.Digest(), ""));
}

PageSlots Model::SlotsOfPage(KvType type) const {
  if (fused() == nullptr) return state_layout_->slots();
  return {fused()->pages.Slots(type), fused()->window_pages.Slots(type)};
}

}  // namespace hearth
