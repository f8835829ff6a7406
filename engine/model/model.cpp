#include "engine/model/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "engine/base/function_ref.h"
#include "engine/fused/plan/adapter.h"
#include "engine/fused/plan/fused_program.h"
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

bool TakesTiles(const GenericProgram& encoder, const PictureInfo& info) {
  const int64_t side = info.tile_size;
  if (!info.valid() || encoder.inputs.size() != 1) return false;
  const std::optional<Shape>& shape = encoder.values[encoder.inputs[0].value].shape;
  return shape && ElementCount(*shape) == 3 * side * side;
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
    info.encoder_tokens = generation->encoder_tokens;
    info.start_token = generation->start_token;
  }
  if (decoder != nullptr) {
    info.vocabulary_size = decoder->logits().width;
    info.row_width = decoder->row_width;
    info.layers =
        static_cast<int>(decoder->pages.layers.size() + decoder->window_pages.layers.size());
  }
  for (const TaskInfo& task : description.tasks) {
    const GraphInfo& graph = description.graphs[task.main];
    if (graph.kind != GraphKind::kFused) continue;
    info.tokens_input = graph.inputs[0].name;
    info.logits_output = graph.outputs[0].name;
  }
  if (description.Find(Task::kTranscribe) != nullptr) {
    info.kv_type = description.generation->kv_type;
    info.encoder_tokens = kEncoderPositions;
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
  HEARTH_TRY(model->BuildGraphs(operators != nullptr ? *operators : own));
  if (!description.text.empty()) {
    HEARTH_ASSIGN(model->text_, TextModel::Open(description.text,
                                                /*takes_parts=*/description.pictures.has_value()));
  }
  for (const TaskInfo& task : description.tasks) HEARTH_TRY(model->BuildTask(task));
  model->info_ = Summarize(package, model->fused());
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

Status Model::BuildGraphs(const OperatorSet& operators) {
  std::set<std::string_view> names;
  for (const GraphInfo& info : package_->description().graphs) {
    if (!names.insert(info.name).second)
      return Fail(ErrorCode::kBadFile, "the package has two graphs {}", info.name);
    graphs_.emplace_back();
    if (info.kind != GraphKind::kGeneric) continue;
    HEARTH_ASSIGN(GenericProgram graph, GenericProgram::Build(info, operators, *package_));
    graphs_.back() = std::make_unique<GenericProgram>(std::move(graph));
  }
  return {};
}

Status Model::BuildTask(const TaskInfo& task) {
  const PackageDescription& description = package_->description();
  const GenericProgram* program = graphs_[task.main].get();
  const Failure unfit =
      Fail(ErrorCode::kBadFile, "the package lacks what it needs to {}", Name(task.task));
  if (description.Find(task.task) != &task) return unfit;
  switch (task.task) {
    case Task::kGenerate: return description.generation ? BuildGenerator(task) : unfit;
    case Task::kEmbed:
    case Task::kRerank:
      if (!description.embedding || !text_ || program == nullptr ||
          description.embedding->output >= std::ssize(program->outputs)) {
        return unfit;
      }
      return {};
    case Task::kTranscribe: {
      // The description of the decoder and cross() can serve only one task.
      if (!text_ || description.tasks.size() > 1) return unfit;
      std::vector<const GenericProgram*> programs;
      programs.reserve(graphs_.size());
      for (const auto& graph : graphs_) programs.push_back(graph.get());
      HEARTH_ASSIGN(SpeechModel speech, SpeechModel::Build(description, programs, package_.get()));
      speech_ = std::make_unique<SpeechModel>(std::move(speech));
      return {};
    }
    case Task::kSpeak: return program == nullptr || description.voice.empty() ? unfit : Status();
  }
  return unfit;
}

Status Model::BuildGenerator(const TaskInfo& task) {
  const PackageDescription& description = package_->description();
  const GenerationInfo& generation = *description.generation;
  const GraphInfo& main = description.graphs[task.main];
  const Failure unfit = Fail(ErrorCode::kBadFile, "the package's encoder does not fit its decoder");
  if (task.encoder != kNone) {
    encoder_ = graphs_[task.encoder].get();
    if (encoder_ == nullptr || encoder_->outputs.empty() || graphs_[task.main]) return unfit;
  }
  if ((task.first != kNone) + description.pictures.has_value() != (encoder_ != nullptr ? 1 : 0))
    return unfit;
  if (graphs_[task.main]) {
    HEARTH_ASSIGN(StateLayout layout, LayOutStates(main, generation));
    state_layout_ = std::make_unique<StateLayout>(std::move(layout));
    return generic() != nullptr ? Status() : unfit;
  }
  if (task.first != kNone) {
    HEARTH_ASSIGN(CrossPrograms programs, CrossPrograms::Build(description, task, package_.get()));
    cross_ = std::make_unique<CrossPrograms>(std::move(programs));
    return generation.encoder_tokens > 0 ? Status() : unfit;
  }
  HEARTH_ASSIGN(FusedProgram program, FusedProgram::Build(description, main, package_.get()));
  fused_ = std::make_unique<FusedProgram>(std::move(program));
  HEARTH_TRY(fused_->CheckDecoder(/*has_cross_attention=*/false));
  if (!description.pictures) return {};
  return text_ && fused_->row_width > 0 && TakesTiles(*encoder_, *description.pictures) ? Status()
                                                                                        : unfit;
}

const FusedProgram* Model::fused() const {
  return base().cross_ ? &base().cross_->decoder : base().fused_.get();
}

const CrossPrograms* Model::cross() const {
  return speech_ && speech_->fused ? &*speech_->fused : base().cross_.get();
}

const PictureInfo* Model::pictures() const {
  const std::optional<PictureInfo>& info = base().package_->description().pictures;
  return info && encoder() != nullptr ? &*info : nullptr;
}

Result<const GenericProgram*> Model::FindGraph(std::string_view name) const {
  std::set<std::string_view> files;
  std::vector<const GenericProgram*> found;
  for (size_t index = 0; index < graphs_.size(); ++index) {
    const std::string& own = package_->description().graphs[index].name;
    if (!graphs_[index]) continue;
    if (own == name) return graphs_[index].get();
    if (own.starts_with(kSpeechGraphPrefix)) continue;
    files.insert(own);
    if (own.find(name) != std::string::npos) found.push_back(graphs_[index].get());
  }
  if (found.size() == 1) return found[0];
  if (files.empty()) {
    return Fail(ErrorCode::kNotFound, "the package is a fused decoder, which needs no --graph");
  }
  return Fail(ErrorCode::kNotFound, "--graph must name one of {}", fmt::join(files, ", "));
}

bool Model::Does(Task task) const { return base().package_->description().Find(task) != nullptr; }

Status Model::CheckDoes(Task task) const {
  if (Does(task)) return {};
  const PackageDescription& description = base().package_->description();
  std::vector<std::string_view> tasks;
  tasks.reserve(description.tasks.size());
  for (const TaskInfo& own : description.tasks) tasks.push_back(Name(own.task));
  if (!tasks.empty()) {
    return Fail(ErrorCode::kUnsupported, "the model cannot {}; it can {}", Name(task),
                fmt::join(tasks, " and "));
  }
  return Fail(ErrorCode::kUnsupported,
              "the model cannot {}; it only runs on tensors, as with hearth run{}{}", Name(task),
              description.why_no_task.empty() ? "" : ", because ", description.why_no_task);
}

const GenericProgram* Model::GraphOf(Task task) const {
  return base().graphs_[base().package_->description().Find(task)->main].get();
}

const EmbeddingInfo* Model::embedding() const {
  return Does(Task::kEmbed) || Does(Task::kRerank) ? &*base().package_->description().embedding
                                                   : nullptr;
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
