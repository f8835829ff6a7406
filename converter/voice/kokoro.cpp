#include <fmt/format.h>

#include <cmath>
#include <cstring>

#include "converter/files/json_file.h"
#include "converter/graph/sample_inputs.h"
#include "converter/voice/voice_source.h"
#include "engine/base/extension.h"
#include "engine/text/unicode.h"

namespace hearth {
namespace {

constexpr char kStyle[] = "style";
constexpr int64_t kStyleWidth = 256;
constexpr int kKokoroSampleRate = 24000;
constexpr std::string_view kDefaultSpeaker = "af_heart";

struct KokoroLanguage {
  char letter;  // The first of a speaker's name.
  const char* espeak_voice;
  const char* code;
};

// Japanese and Chinese are missing: Kokoro was not trained on espeak-ng's phonemes for them.
constexpr KokoroLanguage kKokoroLanguages[] = {
    {'a', "en-us", "en-US"}, {'b', "en-gb", "en-GB"}, {'e', "es", "es"},      {'f', "fr-fr", "fr"},
    {'h', "hi", "hi"},       {'i', "it", "it"},       {'p', "pt-br", "pt-BR"}};

const char* KokoroIdsInput(const Graph& graph) {
  return FindInput(graph, "tokens") != kNone ? "tokens" : "input_ids";
}

std::vector<Path> FindStyleFiles(std::span<const Path> folders) {
  std::vector<Path> files;
  for (const Path& folder : folders) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder / "voices", error), end; entry != end;
         entry.increment(error)) {
      if (HasExtension(*entry, ".bin")) files.push_back(*entry);
    }
    if (!files.empty()) break;
  }
  std::ranges::sort(
      files, {}, [](const Path& file) { return std::pair(file.stem() != kDefaultSpeaker, file); });
  return files;
}

Status AppendStyles(const Path& file, std::vector<float>& styles) {
  constexpr size_t kRowBytes = kStyleWidth * sizeof(float);
  HEARTH_ASSIGN(const MappedFile mapped, MappedFile::Open(file));
  const Bytes bytes = mapped.bytes();
  HEARTH_REQUIRE(bytes.size() % kRowBytes == 0 && bytes.size() >= kStylesPerSpeaker * kRowBytes,
                 "{} has {} bytes, and a voice of Kokoro's has at least {} rows of {} floats",
                 file.string(), bytes.size(), kStylesPerSpeaker, kStyleWidth);
  styles.resize(styles.size() + kStylesPerSpeaker * kStyleWidth);
  const std::span<float> added = std::span(styles).last(kStylesPerSpeaker * kStyleWidth);
  std::memcpy(added.data(), bytes.data(), added.size_bytes());
  HEARTH_REQUIRE(std::ranges::all_of(added, [](float value) { return std::isfinite(value); }),
                 "{} has numbers that are not finite", file.string());
  return {};
}

Status ReadKokoroSymbols(std::span<const Path> folders, int64_t table_rows, Voice& voice) {
  HEARTH_ASSIGN(const nlohmann::json tokenizer, ReadJsonFile(folders, "tokenizer.json"));
  if (tokenizer.is_null())
    return Fail(ErrorCode::kNotFound, "it was converted without Kokoro's tokenizer.json");
  const nlohmann::json& vocabulary = Field(Field(tokenizer, "model"), "vocab");
  HEARTH_REQUIRE(vocabulary.is_object() && !vocabulary.empty(),
                 "tokenizer.json has no model.vocab");
  for (const auto& [symbol, id] : vocabulary.items()) {
    HEARTH_REQUIRE(id.is_number_unsigned() && id < table_rows,
                   "tokenizer.json gives {:?} an id that is not below {}", symbol, table_rows);
    // Phonemes are looked up decomposed. The id 0 starts and ends a sentence.
    if (id != 0)
      voice.symbols[NormalizeUnicode(symbol, /*compose=*/false, /*compatibility=*/false)] = {
          id.get<int32_t>()};
  }
  voice.start_ids = voice.end_ids = {0};
  return {};
}

void LookUpStyle(Graph& graph, std::vector<float> styles) {
  const ValueId style = FindInput(graph, kStyle);
  const Shape shape = {std::ssize(styles) / kStyleWidth, kStyleWidth};
  Constant table = Constant::Of(ElementType::kFloat32, shape, std::move(styles));
  table.name = "styles";
  Node gather;
  gather.name = "look_up_style";
  gather.op = gather.source_op = "Gather";
  gather.opset = 13;
  gather.inputs = {graph.Add({.name = table.name,
                              .type = table.type,
                              .shape = shape,
                              .constant = std::make_shared<const Constant>(table)}),
                   graph.Add({.name = voice_input::kStyleRow,
                              .type = ElementType::kInt64,
                              .shape = Shape{1},
                              .is_input = true})};
  gather.outputs = {style};
  graph.values[style] = {.name = kStyle};
  std::ranges::replace(graph.inputs, style, gather.inputs[1]);
  graph.nodes.insert(graph.nodes.begin(), std::move(gather));
}

}  // namespace

bool HasKokoroInputs(const Graph& graph) {
  const ValueId style = FindInput(graph, kStyle);
  return graph.inputs.size() == 3 && FindInput(graph, KokoroIdsInput(graph)) != kNone &&
         FindInput(graph, voice_input::kSpeed) != kNone && style != kNone &&
         graph.values[style].shape == Shape{1, kStyleWidth};
}

Result<Voice> ReadKokoroVoice(Graph& graph, std::span<const Path> folders, Report& report) {
  Voice voice{.kind = VoiceKind::kKokoro,
              .sample_rate = kKokoroSampleRate,
              .ids_input = KokoroIdsInput(graph)};
  std::vector<float> styles;
  std::vector<std::string> left_out;
  for (const Path& file : FindStyleFiles(folders)) {
    const std::string name = file.stem();
    const auto* language = std::ranges::find(kKokoroLanguages, name[0], &KokoroLanguage::letter);
    if (language == std::end(kKokoroLanguages)) {
      left_out.push_back(name);
      continue;
    }
    HEARTH_TRY(AppendStyles(file, styles));
    report.files.push_back(file);
    voice.speakers.push_back(
        {name, language->espeak_voice, static_cast<int>(voice.speakers.size())});
    if (std::ranges::count(voice.languages, language->code) == 0)
      voice.languages.emplace_back(language->code);
  }
  if (!left_out.empty()) {
    report.warnings.push_back(fmt::format(
        "these voices are left out, since their first letter is not that of a language for which "
        "Kokoro takes espeak-ng's phonemes (a, b, e, f, h, i or p): {}",
        fmt::join(left_out, ", ")));
  }
  if (voice.speakers.empty())
    return Fail(ErrorCode::kNotFound, "it was converted without any of Kokoro's voices/*.bin");
  HEARTH_TRY(ReadKokoroSymbols(folders, UsesOf(graph, FindInput(graph, voice.ids_input)).table_rows,
                               voice));
  HEARTH_TRY(voice.Check());
  LookUpStyle(graph, std::move(styles));
  return voice;
}

}  // namespace hearth
