#include "engine/package/metadata.h"
#include "engine/package/package_generated.h"

namespace hearth {
namespace {

using Builder = flatbuffers::FlatBufferBuilder;

// Each part is built in a statement of its own: compilers evaluate arguments in different orders,
// and the bytes must not depend on that.
template <class Items, class Encode>
auto EncodeAll(Builder& builder, const Items& items, Encode encode) {
  std::vector<decltype(encode(builder, *items.begin()))> offsets;
  offsets.reserve(items.size());
  for (const auto& item : items) offsets.push_back(encode(builder, item));
  return builder.CreateVector(offsets);
}

auto EncodeName(Builder& builder, const std::string& name) {
  return builder.CreateSharedString(name);
}

auto EncodeTensor(Builder& builder, const TensorInfo& tensor) {
  const auto name = EncodeName(builder, tensor.name);
  const auto shape = builder.CreateVector(tensor.shape);
  const QuantizedFormat format = tensor.quantized.value_or(QuantizedFormat{0, 0});
  const auto layout = format.rotated     ? schema::Layout::RotatedPanels
                      : tensor.quantized ? schema::Layout::Panels
                      : tensor.panels    ? schema::Layout::FloatPanels
                                         : schema::Layout::Plain;
  return schema::CreateTensor(builder, name, static_cast<int>(tensor.type), shape, layout,
                              format.bits, format.group, format.zero_points, format.residuals,
                              tensor.offset, tensor.bytes(), tensor.first_row);
}

auto EncodeValue(Builder& builder, const ValueInfo& value) {
  flatbuffers::Offset<flatbuffers::Vector<int64_t>> shape;
  if (value.shape) shape = builder.CreateVector(*value.shape);
  const auto name = EncodeName(builder, value.name);
  return schema::CreateValue(builder, static_cast<int>(value.type), shape, value.tensor, name);
}

auto EncodeAttribute(Builder& builder, const Attributes::value_type& attribute) {
  const auto name = EncodeName(builder, attribute.first);
  if (const auto* ints = std::get_if<std::vector<int64_t>>(&attribute.second)) {
    return schema::CreateAttribute(builder, name, builder.CreateVector(*ints));
  }
  if (const auto* floats = std::get_if<std::vector<float>>(&attribute.second)) {
    return schema::CreateAttribute(builder, name, 0, builder.CreateVector(*floats));
  }
  return schema::CreateAttribute(builder, name, 0, 0,
                                 EncodeName(builder, std::get<std::string>(attribute.second)));
}

auto EncodeNode(Builder& builder, const NodeInfo& node) {
  const auto name = EncodeName(builder, node.name);
  const auto op = EncodeName(builder, node.op);
  const auto inputs = builder.CreateVector(node.inputs);
  const auto outputs = builder.CreateVector(node.outputs);
  const auto attributes = EncodeAll(builder, node.attributes, EncodeAttribute);
  return schema::CreateNode(builder, name, op, inputs, outputs, attributes, node.opset);
}

auto EncodePort(Builder& builder, const Port& port) {
  const auto name = EncodeName(builder, port.name);
  return schema::CreatePort(builder, static_cast<schema::Role>(port.role), port.value, name);
}

auto EncodeGraph(Builder& builder, const GraphInfo& graph) {
  const auto name = EncodeName(builder, graph.name);
  const auto values = EncodeAll(builder, graph.values, EncodeValue);
  const auto nodes = EncodeAll(builder, graph.nodes, EncodeNode);
  const auto inputs = EncodeAll(builder, graph.inputs, EncodePort);
  const auto outputs = EncodeAll(builder, graph.outputs, EncodePort);
  return schema::CreateGraph(builder, name, static_cast<schema::GraphKind>(graph.kind), values,
                             nodes, inputs, outputs);
}

auto EncodeState(Builder& builder, const StateInfo& state) {
  const auto shape = builder.CreateVector(state.shape);
  return schema::CreateState(builder, shape, state.axis);
}

auto EncodeBias(Builder& builder, const SequenceBias& bias) {
  const auto tokens = builder.CreateVector(bias.tokens);
  return schema::CreateSequenceBias(builder, tokens, bias.bias);
}

flatbuffers::Offset<schema::LogitRules> EncodeRules(Builder& builder, const LogitRules& rules) {
  if (rules == LogitRules()) return 0;
  const auto biases = EncodeAll(builder, rules.sequence_bias, EncodeBias);
  const auto suppressed = builder.CreateVector(rules.begin_suppress_tokens);
  const auto first = builder.CreateVector(rules.forced_bos_tokens);
  const auto last = builder.CreateVector(rules.forced_eos_tokens);
  return schema::CreateLogitRules(builder, biases, suppressed, first, last,
                                  rules.no_repeat_ngram_size, rules.encoder_no_repeat_ngram_size,
                                  rules.encoder_repetition_penalty, rules.min_length,
                                  rules.min_new_tokens, rules.decay_start, rules.decay_factor);
}

auto EncodeGeneration(Builder& builder, const GenerationInfo& generation) {
  const GenerationDefaults& defaults = generation.defaults;
  const auto end_tokens = builder.CreateVector(defaults.end_tokens);
  const auto states = EncodeAll(builder, generation.states, EncodeState);
  const auto rules = EncodeRules(builder, defaults.rules);
  const auto stops =
      defaults.stop_strings.empty() ? 0 : EncodeAll(builder, defaults.stop_strings, EncodeName);
  const SamplingOptions& sampling = defaults.sampling;
  return schema::CreateGeneration(
      builder, generation.context_length, static_cast<schema::KvType>(generation.kv_type),
      end_tokens, sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p,
      sampling.repetition_penalty, generation.vocabulary_size, states, sampling.top_h,
      sampling.typical_p, sampling.epsilon_cutoff, sampling.eta_cutoff, rules, stops,
      defaults.max_new_tokens, defaults.max_length, generation.step_tokens,
      generation.recomputes_at_switch, generation.start_token, generation.encoder_tokens);
}

auto EncodeLanguage(Builder& builder, const Language& language) {
  const auto code = EncodeName(builder, language.code);
  return schema::CreateLanguage(builder, code, language.token);
}

auto EncodeSpeech(Builder& builder, const SpeechInfo& speech, const TaskInfo& task) {
  const auto languages = EncodeAll(builder, speech.languages, EncodeLanguage);
  const auto suppressed = builder.CreateVector(speech.suppressed);
  const auto suppressed_at_start = builder.CreateVector(speech.suppressed_at_start);
  const auto language = speech.language.empty() ? 0 : EncodeName(builder, speech.language);
  const auto heads = builder.CreateVector(speech.alignment_heads);
  const SpeechTokens& ids = speech.tokens;
  return schema::CreateSpeech(builder, speech.mel_bins, speech.state_width, task.encoder,
                              task.first, task.main, ids.end, ids.start, ids.translate,
                              ids.transcribe, ids.previous, ids.no_speech, ids.no_timestamps,
                              languages, suppressed, suppressed_at_start, language,
                              speech.translates, speech.latest_first_timestamp, heads);
}

auto EncodePrompt(Builder& builder, const std::pair<const std::string, std::string>& prompt) {
  const auto name = EncodeName(builder, prompt.first);
  return schema::CreatePrompt(builder, name, EncodeName(builder, prompt.second));
}

auto EncodeEmbedding(Builder& builder, const EmbeddingInfo& embedding) {
  const auto prompt = embedding.prompt.empty() ? 0 : EncodeName(builder, embedding.prompt);
  const auto prompts = EncodeAll(builder, embedding.prompts, EncodePrompt);
  return schema::CreateEmbedding(builder, embedding.output, embedding.width,
                                 static_cast<schema::Pooling>(embedding.pooling),
                                 embedding.normalizes, embedding.max_tokens, embedding.cut_width,
                                 prompt, embedding.pools_prompt, embedding.cuts_start,
                                 embedding.strips_space, embedding.runs_alone, prompts);
}

auto EncodeColours(Builder& builder, const Levels& levels) {
  const auto mean = builder.CreateVector(levels.mean.data(), levels.mean.size());
  return std::pair(mean, builder.CreateVector(levels.deviation.data(), levels.deviation.size()));
}

auto EncodeImageInput(Builder& builder, const ImageInput& image) {
  const auto [mean, deviation] = EncodeColours(builder, image.levels);
  const auto refusal = EncodeName(builder, image.refusal);
  const auto labels = EncodeAll(builder, image.labels, EncodeName);
  return schema::CreateImageInput(
      builder, refusal, image.height, image.width, image.edge, image.longest_edge,
      static_cast<schema::Resampling>(image.resampling), image.crop_height, image.crop_width,
      image.rounds_crop, image.levels.rescale, mean, deviation, image.blue_first, labels,
      image.multi_label);
}

auto EncodePictures(Builder& builder, const PictureInfo& info) {
  const auto [mean, deviation] = EncodeColours(builder, info.levels);
  const auto separator = EncodeName(builder, info.separator);
  const auto overview = EncodeName(builder, info.overview);
  return schema::CreatePictures(builder, static_cast<schema::Tiling>(info.tiling),
                                static_cast<schema::Resampling>(info.resampling), info.tile_size,
                                info.edge, info.max_tiles, info.levels.rescale, mean, deviation,
                                info.tile_rows, info.token, separator, overview);
}

auto EncodeTask(Builder& builder, const TaskInfo& task) {
  return schema::CreateTask(builder, static_cast<schema::TaskKind>(task.task), task.main,
                            task.encoder, task.first);
}

// The bytes are a flatbuffer themselves, which is read in place.
flatbuffers::Offset<flatbuffers::Vector<uint8_t>> EncodeNested(Builder& builder, Bytes nested) {
  if (nested.empty()) return 0;
  builder.ForceVectorAlignment(nested.size(), 1, 16);
  return builder.CreateVector(reinterpret_cast<const uint8_t*>(nested.data()), nested.size());
}

auto EncodeSample(Builder& builder, const SampleRule& rule) {
  const auto shape = builder.CreateVector(rule.shape);
  return schema::CreateSample(builder, shape, static_cast<schema::Fill>(rule.fill), rule.ids);
}

auto EncodeAnswers(Builder& builder, const KnownAnswers& known) {
  const auto graph = EncodeName(builder, known.graph);
  const auto inputs = EncodeAll(builder, known.inputs, EncodeSample);
  const auto values = builder.CreateVector(known.values);
  return schema::CreateKnownAnswers(builder, graph, inputs, known.tolerance, values);
}

auto EncodeUpdate(Builder& builder, const LowRankInfo& update) {
  return schema::CreateLowRankUpdate(builder, update.value, update.first_output, update.down,
                                     update.up);
}

auto EncodeAdapter(Builder& builder, const AdapterInfo& adapter) {
  const auto base_hash = EncodeName(builder, adapter.base_hash);
  const auto updates = EncodeAll(builder, adapter.updates, EncodeUpdate);
  return schema::CreateAdapter(builder, base_hash, updates);
}

}  // namespace

std::vector<std::byte> EncodeMetadata(const PackageDescription& description) {
  Builder builder;
  const auto text = EncodeNested(builder, description.text);
  const auto voice = EncodeNested(builder, description.voice);
  flatbuffers::Offset<schema::Generation> generation;
  if (description.generation) generation = EncodeGeneration(builder, *description.generation);
  flatbuffers::Offset<schema::Speech> speech;
  if (const TaskInfo* task = description.Find(Task::kTranscribe))
    speech = EncodeSpeech(builder, *description.speech, *task);
  flatbuffers::Offset<schema::Embedding> embedding;
  if (description.embedding) embedding = EncodeEmbedding(builder, *description.embedding);
  flatbuffers::Offset<schema::KnownAnswers> answers;
  if (description.known_answers) answers = EncodeAnswers(builder, *description.known_answers);
  flatbuffers::Offset<schema::Adapter> adapter;
  if (description.adapter) adapter = EncodeAdapter(builder, *description.adapter);
  flatbuffers::Offset<schema::Pictures> pictures;
  if (description.pictures) pictures = EncodePictures(builder, *description.pictures);
  flatbuffers::Offset<schema::ImageInput> image;
  if (description.image_input) image = EncodeImageInput(builder, *description.image_input);
  const auto tasks = EncodeAll(builder, description.tasks, EncodeTask);
  const auto why_no_task = EncodeName(builder, description.why_no_task);
  const auto tensors = EncodeAll(builder, description.tensors, EncodeTensor);
  const auto graphs = EncodeAll(builder, description.graphs, EncodeGraph);
  schema::FinishPackageBuffer(
      builder, schema::CreatePackage(builder, graphs, tensors, generation, text, speech, embedding,
                                     answers, adapter, tasks, why_no_task, pictures, voice, image));
  const auto* bytes = reinterpret_cast<const std::byte*>(builder.GetBufferPointer());
  return {bytes, bytes + builder.GetSize()};
}

}  // namespace hearth
