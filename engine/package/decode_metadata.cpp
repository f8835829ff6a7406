#include <algorithm>

#include "engine/package/header.h"
#include "engine/package/metadata.h"
#include "engine/package/package_generated.h"

namespace hearth {
namespace {

template <class... Args>
Failure Damaged(fmt::format_string<Args...> format, Args&&... args) {
  return Fail(ErrorCode::kBadFile, "the package is damaged: {}",
              fmt::format(format, std::forward<Args>(args)...));
}

template <class Enum>
Status CheckKnown(Enum value, std::string_view what) {
  if (value <= Enum::MAX) return {};
  return Fail(ErrorCode::kUnsupported, "the package uses {} {}, which needs a newer Hearth", what,
              static_cast<int>(value));
}

// Tables can share strings and lists, so copies are counted, to keep memory in step with the file.
class Copier {
 public:
  explicit Copier(size_t metadata_bytes) : budget_(kCopiesPerByte * metadata_bytes) {}

  // Past the budget, these give nothing.
  std::string Text(const flatbuffers::String* text) {
    return text != nullptr && Spend(text->size()) ? text->str() : "";
  }

  template <class T>
  std::vector<T> List(const flatbuffers::Vector<T>* list) {
    // The verifier checks only the alignment of the length, so the elements are copied as bytes.
    std::vector<T> items(Spend(list->size() * sizeof(T)) ? list->size() : 0);
    std::copy_n(list->Data(), items.size() * sizeof(T), reinterpret_cast<uint8_t*>(items.data()));
    return items;
  }

  bool overspent() const { return spent_ > budget_; }

 private:
  static constexpr size_t kCopiesPerByte = 64;

  bool Spend(size_t bytes) { return (spent_ += bytes) <= budget_; }

  size_t budget_;
  size_t spent_ = 0;
};

Result<TensorInfo> DecodeTensor(const schema::Tensor& stored, uint64_t weights_bytes,
                                Copier& copy) {
  HEARTH_TRY(CheckKnown(stored.layout(), "weight layout"));
  TensorInfo tensor{.name = copy.Text(stored.name()),
                    .type = static_cast<ElementType>(stored.type()),
                    .shape = copy.List(stored.shape()),
                    .panels = stored.layout() != schema::Layout::Plain,
                    .offset = stored.offset(),
                    .first_row = stored.first_row()};
  bool sound = StorageBytes(tensor.type, tensor.shape).has_value();
  if (tensor.panels) {
    sound = sound && tensor.shape.size() == 2 && std::min(tensor.shape[0], tensor.shape[1]) > 0 &&
            std::max(tensor.shape[0], tensor.shape[1]) <= kMaxDimension;
  }
  const bool rotated = stored.layout() == schema::Layout::RotatedPanels;
  if (rotated || stored.layout() == schema::Layout::Panels) {
    tensor.quantized = {stored.bits(), stored.group(), stored.zero_points(), stored.residuals()};
    tensor.quantized->rotated = rotated;
    sound = sound && tensor.quantized->valid();
  }
  if (!sound || tensor.bytes() != stored.bytes()) {
    return Damaged("tensor {} has an impossible type, shape or size", tensor.name);
  }
  if (tensor.offset % kTensorAlignment != 0 || tensor.offset > weights_bytes ||
      stored.bytes() > weights_bytes - tensor.offset) {
    return Damaged("tensor {} lies outside the weights", tensor.name);
  }
  return tensor;
}

Result<Attribute> DecodeAttribute(const schema::Attribute& stored, Copier& copy) {
  if (stored.ints() != nullptr) return copy.List(stored.ints());
  if (stored.floats() != nullptr) return copy.List(stored.floats());
  if (stored.text() != nullptr) return copy.Text(stored.text());
  return Damaged("an attribute has no value");
}

Result<NodeInfo> DecodeNode(const schema::Node& stored, int values, Copier& copy) {
  NodeInfo node{copy.Text(stored.name()),
                copy.Text(stored.op()),
                copy.List(stored.inputs()),
                copy.List(stored.outputs()),
                {},
                stored.opset()};
  const auto within = [&](const std::vector<int>& ids) {
    return std::all_of(ids.begin(), ids.end(), [&](int id) { return id >= kNone && id < values; });
  };
  if (!within(node.inputs) || !within(node.outputs)) {
    return Damaged("node {} names a value that does not exist", node.name);
  }
  for (const auto* attribute : *stored.attributes()) {
    HEARTH_ASSIGN(node.attributes[copy.Text(attribute->name())], DecodeAttribute(*attribute, copy));
  }
  return node;
}

Result<std::vector<Port>> DecodePorts(
    const flatbuffers::Vector<flatbuffers::Offset<schema::Port>>& stored, int values,
    Copier& copy) {
  std::vector<Port> ports;
  for (const auto* port : stored) {
    HEARTH_TRY(CheckKnown(port->role(), "role"));
    if (port->value() < 0 || port->value() >= values) return Damaged("a port has no value");
    ports.push_back({static_cast<Role>(port->role()), port->value(), copy.Text(port->name())});
  }
  return ports;
}

Result<GraphInfo> DecodeGraph(const schema::Graph& stored, int tensors, Copier& copy) {
  HEARTH_TRY(CheckKnown(stored.kind(), "graph kind"));
  GraphInfo graph{copy.Text(stored.name()), static_cast<GraphKind>(stored.kind())};
  for (const auto* value : *stored.values()) {
    if (value->tensor() < kNone || value->tensor() >= tensors) {
      return Damaged("a constant has no tensor");
    }
    graph.values.push_back({static_cast<ElementType>(value->type()), std::nullopt, value->tensor(),
                            copy.Text(value->name())});
    if (value->shape() != nullptr) graph.values.back().shape = copy.List(value->shape());
  }
  const int values = static_cast<int>(graph.values.size());
  for (const auto* node : *stored.nodes()) {
    HEARTH_ASSIGN(graph.nodes.emplace_back(), DecodeNode(*node, values, copy));
  }
  HEARTH_ASSIGN(graph.inputs, DecodePorts(*stored.inputs(), values, copy));
  HEARTH_ASSIGN(graph.outputs, DecodePorts(*stored.outputs(), values, copy));
  return graph;
}

LogitRules DecodeRules(const schema::LogitRules& stored, Copier& copy) {
  LogitRules rules{.begin_suppress_tokens = copy.List(stored.begin_suppress_tokens()),
                   .forced_bos_tokens = copy.List(stored.forced_bos_tokens()),
                   .forced_eos_tokens = copy.List(stored.forced_eos_tokens()),
                   .no_repeat_ngram_size = stored.no_repeat_ngram_size(),
                   .encoder_no_repeat_ngram_size = stored.encoder_no_repeat_ngram_size(),
                   .encoder_repetition_penalty = stored.encoder_repetition_penalty(),
                   .min_length = stored.min_length(),
                   .min_new_tokens = stored.min_new_tokens(),
                   .decay_start = stored.decay_start(),
                   .decay_factor = stored.decay_factor()};
  for (const auto* bias : *stored.sequence_bias()) {
    rules.sequence_bias.push_back({copy.List(bias->tokens()), bias->bias()});
  }
  return rules;
}

// Their ranges are checked with each request's options.
GenerationDefaults DecodeDefaults(const schema::Generation& stored, Copier& copy) {
  GenerationDefaults defaults{
      .sampling = {stored.temperature(), stored.top_k(), stored.top_p(), stored.min_p(),
                   stored.repetition_penalty(), stored.top_h(), stored.typical_p(),
                   stored.epsilon_cutoff(), stored.eta_cutoff()},
      .end_tokens = copy.List(stored.end_tokens()),
      .max_new_tokens = stored.max_new_tokens(),
      .max_length = stored.max_length()};
  if (stored.rules() != nullptr) defaults.rules = DecodeRules(*stored.rules(), copy);
  if (stored.stop_strings() != nullptr) {
    for (const auto* stop : *stored.stop_strings())
      defaults.stop_strings.push_back(copy.Text(stop));
  }
  return defaults;
}

Result<GenerationInfo> DecodeGeneration(const schema::Generation& stored, Copier& copy) {
  HEARTH_TRY(CheckKnown(stored.kv_type(), "KV type"));
  if (stored.context_length() < 1 || stored.context_length() > kMaxContextLength) {
    return Damaged("its context length is {}", stored.context_length());
  }
  std::vector<StateInfo> states;
  for (uint32_t index = 0; stored.states() != nullptr && index < stored.states()->size(); ++index) {
    const schema::State& state = *stored.states()->Get(index);
    states.push_back({copy.List(state.shape()), state.axis()});
  }
  return GenerationInfo{stored.context_length(),
                        static_cast<KvType>(stored.kv_type()),
                        DecodeDefaults(stored, copy),
                        stored.vocabulary_size(),
                        std::move(states),
                        std::max(stored.step_tokens(), 0),
                        stored.recomputes_at_switch(),
                        stored.start_token(),
                        std::clamp(stored.encoder_tokens(), 0, kMaxContextLength)};
}

SpeechInfo DecodeSpeech(const schema::Speech& stored, Copier& copy) {
  SpeechInfo speech{
      .mel_bins = stored.mel_bins(),
      .state_width = stored.state_width(),
      .tokens = {stored.end(), stored.start(), stored.translate(), stored.transcribe(),
                 stored.previous(), stored.no_speech(), stored.no_timestamps()},
      .suppressed = copy.List(stored.suppressed()),
      .suppressed_at_start = copy.List(stored.suppressed_at_start()),
      .language = copy.Text(stored.language()),
      .translates = stored.translates(),
      .latest_first_timestamp = std::clamp(stored.latest_first_timestamp(), 0, kEncoderPositions)};
  for (const auto* language : *stored.languages()) {
    speech.languages.push_back({copy.Text(language->code()), language->token()});
  }
  if (stored.alignment_heads() != nullptr)
    speech.alignment_heads = copy.List(stored.alignment_heads());
  return speech;
}

Result<EmbeddingInfo> DecodeEmbedding(const schema::Embedding& stored, Copier& copy) {
  HEARTH_TRY(CheckKnown(stored.pooling(), "pooling"));
  if (stored.width() < 1 || stored.max_tokens() < 1 || stored.output() < 0 ||
      stored.cut_width() < 0 || std::max(stored.width(), stored.cut_width()) > kMaxDimension) {
    return Damaged("its embedding has no size");
  }
  EmbeddingInfo info{stored.output(),
                     stored.width(),
                     static_cast<Pooling>(stored.pooling()),
                     stored.normalizes(),
                     stored.max_tokens(),
                     stored.cut_width(),
                     copy.Text(stored.prompt()),
                     stored.pools_prompt(),
                     stored.cuts_start(),
                     stored.strips_space(),
                     stored.runs_alone()};
  if (stored.prompts() == nullptr) return info;
  for (const auto* prompt : *stored.prompts())
    info.prompts[copy.Text(prompt->name())] = copy.Text(prompt->text());
  return info;
}

Result<Levels> DecodeLevels(const auto& stored, Copier& copy) {
  Levels levels{stored.rescale()};
  if (stored.mean()->size() != levels.mean.size() ||
      stored.deviation()->size() != levels.mean.size())
    return Damaged("its pictures do not have three colours");
  std::ranges::copy(copy.List(stored.mean()), levels.mean.begin());
  std::ranges::copy(copy.List(stored.deviation()), levels.deviation.begin());
  return levels;
}

Result<ImageInput> DecodeImageInput(const schema::ImageInput& stored, Copier& copy) {
  HEARTH_TRY(CheckKnown(stored.resampling(), "resampling"));
  ImageInput image{.refusal = copy.Text(stored.refusal()),
                   .height = stored.height(),
                   .width = stored.width(),
                   .edge = stored.edge(),
                   .longest_edge = stored.longest_edge(),
                   .resampling = static_cast<Resampling>(stored.resampling()),
                   .crop_height = stored.crop_height(),
                   .crop_width = stored.crop_width(),
                   .rounds_crop = stored.rounds_crop(),
                   .blue_first = stored.blue_first(),
                   .multi_label = stored.multi_label()};
  if (!image.valid()) return Damaged("its picture's sizes are out of range");
  HEARTH_ASSIGN(image.levels, DecodeLevels(stored, copy));
  for (const flatbuffers::String* label : *stored.labels())
    image.labels.push_back(copy.Text(label));
  return image;
}

Result<PictureInfo> DecodePictures(const schema::Pictures& stored, Copier& copy) {
  HEARTH_TRY(CheckKnown(stored.tiling(), "tiling"));
  HEARTH_TRY(CheckKnown(stored.resampling(), "resampling"));
  PictureInfo info{.tiling = static_cast<Tiling>(stored.tiling()),
                   .resampling = static_cast<Resampling>(stored.resampling()),
                   .tile_size = stored.tile_size(),
                   .edge = stored.edge(),
                   .max_tiles = stored.max_tiles(),
                   .tile_rows = stored.tile_rows(),
                   .token = stored.token(),
                   .separator = copy.Text(stored.separator()),
                   .overview = copy.Text(stored.overview())};
  HEARTH_ASSIGN(info.levels, DecodeLevels(stored, copy));
  return info;
}

// The tasks of a package that was written before packages declared them.
std::vector<TaskInfo> ImpliedTasks(const schema::Package& stored) {
  if (const schema::Speech* speech = stored.speech())
    return {{Task::kTranscribe, speech->step(), speech->encoder(), speech->first()}};
  if (stored.embedding() != nullptr) return {{Task::kEmbed}};
  if (stored.generation() != nullptr) return {{Task::kGenerate}};
  return {};
}

Status DecodeTasks(const schema::Package& stored, PackageDescription& description) {
  if (stored.tasks() == nullptr) description.tasks = ImpliedTasks(stored);
  for (uint32_t index = 0; stored.tasks() != nullptr && index < stored.tasks()->size(); ++index) {
    const schema::Task& task = *stored.tasks()->Get(index);
    HEARTH_TRY(CheckKnown(task.kind(), "task"));
    description.tasks.push_back(
        {static_cast<Task>(task.kind()), task.main(), task.encoder(), task.first()});
  }
  for (const TaskInfo& task : description.tasks) {
    if (task.main < 0 || std::min(task.encoder, task.first) < kNone ||
        std::max({task.main, task.encoder, task.first}) >= std::ssize(description.graphs)) {
      return Damaged("a task has no graph");
    }
  }
  return {};
}

Bytes Nested(const flatbuffers::Vector<uint8_t>* stored) {
  return stored != nullptr ? std::as_bytes(std::span(stored->data(), stored->size())) : Bytes();
}

Result<KnownAnswers> DecodeAnswers(const schema::KnownAnswers& stored, Copier& copy) {
  KnownAnswers known{copy.Text(stored.graph()), {}, stored.tolerance(), copy.List(stored.values())};
  if (known.values.size() != kKnownAnswers) return Damaged("its known answers are not all there");
  for (const auto* input : *stored.inputs()) {
    HEARTH_TRY(CheckKnown(input->fill(), "sample"));
    known.inputs.push_back(
        {copy.List(input->shape()), static_cast<SampleRule::Fill>(input->fill()), input->ids()});
  }
  return known;
}

Result<AdapterInfo> DecodeAdapter(const schema::Adapter& stored, int tensors, Copier& copy) {
  AdapterInfo adapter{copy.Text(stored.base_hash())};
  if (adapter.base_hash.size() != 2 * sizeof(ContentHash) ||
      adapter.base_hash.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return Damaged("its base has no hash");
  }
  for (const auto* update : *stored.updates()) {
    if (std::min(update->down(), update->up()) < 0 ||
        std::max(update->down(), update->up()) >= tensors) {
      return Damaged("an update has no tensor");
    }
    adapter.updates.push_back(
        {update->value(), update->first_output(), update->down(), update->up()});
  }
  return adapter;
}

}  // namespace

Result<PackageDescription> DecodeMetadata(Bytes metadata, uint64_t weights_bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(metadata.data());
  if (metadata.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) return Damaged("its metadata is too large");
  // A table that is not shared takes at least eight bytes, with its reference.
  constexpr int kMaxDepth = 16;
  flatbuffers::Verifier verifier(data, metadata.size(), kMaxDepth, metadata.size() / 8);
  if (!schema::VerifyPackageBuffer(verifier)) return Damaged("its metadata does not verify");
  const schema::Package& stored = *schema::GetPackage(data);

  PackageDescription description;
  Copier copy(metadata.size());
  for (const auto* tensor : *stored.tensors()) {
    HEARTH_ASSIGN(description.tensors.emplace_back(), DecodeTensor(*tensor, weights_bytes, copy));
  }
  for (const auto* graph : *stored.graphs()) {
    HEARTH_ASSIGN(description.graphs.emplace_back(),
                  DecodeGraph(*graph, static_cast<int>(description.tensors.size()), copy));
  }
  if (stored.generation() != nullptr) {
    HEARTH_ASSIGN(description.generation, DecodeGeneration(*stored.generation(), copy));
  }
  if (stored.speech() != nullptr) description.speech = DecodeSpeech(*stored.speech(), copy);
  if (stored.embedding() != nullptr) {
    HEARTH_ASSIGN(description.embedding, DecodeEmbedding(*stored.embedding(), copy));
  }
  if (stored.known_answers() != nullptr) {
    HEARTH_ASSIGN(description.known_answers, DecodeAnswers(*stored.known_answers(), copy));
  }
  if (stored.adapter() != nullptr) {
    HEARTH_ASSIGN(
        description.adapter,
        DecodeAdapter(*stored.adapter(), static_cast<int>(description.tensors.size()), copy));
  }
  if (description.graphs.empty() != description.adapter.has_value())
    return Damaged("it has no graph, or is an adapter and has one");
  if (stored.pictures() != nullptr) {
    HEARTH_ASSIGN(description.pictures, DecodePictures(*stored.pictures(), copy));
  }
  if (stored.image_input() != nullptr) {
    HEARTH_ASSIGN(description.image_input, DecodeImageInput(*stored.image_input(), copy));
  }
  HEARTH_TRY(DecodeTasks(stored, description));
  description.why_no_task = copy.Text(stored.why_no_task());
  if (copy.overspent()) return Damaged("its metadata repeats itself beyond reason");
  description.text = Nested(stored.text());
  description.voice = Nested(stored.voice());
  return description;
}

}  // namespace hearth
