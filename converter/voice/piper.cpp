#include <fmt/format.h>

#include <set>

#include "converter/files/json_file.h"
#include "converter/graph/sample_inputs.h"
#include "converter/voice/voice_source.h"
#include "engine/text/unicode.h"

namespace hearth {
namespace {

constexpr char kPiperIds[] = "input";
constexpr char kPad[] = "_", kStart[] = "^", kEnd[] = "$";

using IdMap = std::map<std::string, PhonemeIds>;
using Strings = std::vector<std::string>;

// The value at a path such as "audio/sample_rate", or `fallback` if it is missing or null.
template <class T>
Result<T> Setting(const nlohmann::json& config, const std::string& path,
                  std::optional<T> fallback = std::nullopt) {
  const nlohmann::json::json_pointer pointer("/" + path);
  if (config.contains(pointer) && !config.at(pointer).is_null()) {
    const nlohmann::json& given = config.at(pointer);
    try {
      T value = given.get<T>();
      // Reading an int would silently drop a fraction or the high bits.
      if (std::is_same_v<T, float> || nlohmann::json(value) == given) return value;
    } catch (const nlohmann::json::exception& error) {
      return Fail(ErrorCode::kBadFile, "{}: {}", path, Cause(error));
    }
    return Fail(ErrorCode::kBadFile, "{} must have whole numbers of 32 bits", path);
  }
  if (!fallback) return Fail(ErrorCode::kBadFile, "{} is missing", path);
  return *fallback;
}

// Each phoneme's ids are followed by those of the pad.
Result<PhonemeIds> PaddedIds(const IdMap& ids_of, const Strings& phonemes) {
  PhonemeIds ids;
  for (const std::string& phoneme : phonemes) {
    for (const std::string& symbol : {phoneme, std::string(kPad)}) {
      const auto found = ids_of.find(symbol);
      HEARTH_REQUIRE(found != ids_of.end(), "phoneme_id_map lacks {:?}", symbol);
      ids.insert(ids.end(), found->second.begin(), found->second.end());
    }
  }
  return ids;
}

Status ReadPiperSymbols(const nlohmann::json& config, int64_t table_rows, Voice& voice) {
  using PhonemeMap = std::map<std::string, Strings>;
  HEARTH_ASSIGN(const IdMap ids_of, Setting<IdMap>(config, "phoneme_id_map"));
  HEARTH_ASSIGN(const auto replaced, Setting<PhonemeMap>(config, "phoneme_map", PhonemeMap()));
  HEARTH_ASSIGN(const auto clusters,
                Setting<std::vector<Strings>>(config, "vowel_clusters", std::vector<Strings>()));
  HEARTH_REQUIRE(ids_of.contains(kEnd), "phoneme_id_map lacks {:?}", kEnd);
  HEARTH_ASSIGN(voice.start_ids, PaddedIds(ids_of, {kStart}));
  voice.end_ids = ids_of.at(kEnd);
  for (const auto& [phoneme, ids] : ids_of) {
    for (const int32_t id : ids) {
      HEARTH_REQUIRE(id >= 0 && (id < table_rows || table_rows == 0),
                     "phoneme_id_map has the id {}, and the graph has {} phonemes", id, table_rows);
    }
    // Piper looks up single characters, and only the clusters that are listed.
    if (CountCharacters(phoneme) != 1 || phoneme == kPad || phoneme == kStart || phoneme == kEnd)
      continue;
    HEARTH_ASSIGN(voice.symbols[phoneme], PaddedIds(ids_of, {phoneme}));
  }
  for (const Strings& cluster : clusters) {
    const std::string phoneme = fmt::format("{}", fmt::join(cluster, ""));
    HEARTH_ASSIGN(voice.symbols[phoneme], PaddedIds(ids_of, {phoneme}));
  }
  for (const auto& [phoneme, others] : replaced) {
    HEARTH_ASSIGN(voice.symbols[phoneme], PaddedIds(ids_of, others));
  }
  return {};
}

Result<std::string> ReadEspeakVoice(const nlohmann::json& config) {
  HEARTH_ASSIGN(const auto type, Setting<std::string>(config, "phoneme_type", "espeak"));
  if (type == "text") return "";
  // Some versions of Piper wrote the name of Python's constant.
  HEARTH_REQUIRE(type == "espeak" || type == "PhonemeType.ESPEAK",
                 "phoneme_type is {:?}, and Hearth has only \"espeak\" and \"text\"", type);
  HEARTH_ASSIGN(std::string name, Setting<std::string>(config, "espeak/voice"));
  HEARTH_REQUIRE(!name.empty(), "espeak/voice is empty");
  return name;
}

// The default speaker comes first. One that has no name is called by its number.
Result<std::vector<Speaker>> ReadPiperSpeakers(const nlohmann::json& config, const Graph& graph) {
  using Numbers = std::map<std::string, int>;
  HEARTH_ASSIGN(const std::string espeak_voice, ReadEspeakVoice(config));
  HEARTH_ASSIGN(const int count, Setting<int>(config, "num_speakers", 1));
  HEARTH_ASSIGN(const int first, Setting<int>(config, "default_speaker_id", 0));
  HEARTH_ASSIGN(Numbers numbers, Setting<Numbers>(config, "speaker_id_map", Numbers()));
  const ValueId input = FindInput(graph, voice_input::kSpeaker);
  const int64_t rows = input == kNone ? 1 : UsesOf(graph, input).table_rows;
  HEARTH_REQUIRE(count >= 1 && count <= rows, "num_speakers is {}, and the graph has {}", count,
                 rows);
  HEARTH_REQUIRE(first >= 0 && first < count, "default_speaker_id is {}, of {} speakers", first,
                 count);
  std::set<int> named;
  for (const auto& [name, index] : numbers) named.insert(index);
  for (int index = 0; index < count; ++index) {
    if (!named.contains(index))
      numbers.emplace(count == 1 ? "default" : std::to_string(index), index);
  }
  std::vector<Speaker> speakers;
  for (const auto& [name, index] : numbers) {
    HEARTH_REQUIRE(index >= 0 && index < count, "speaker_id_map has {}, of {} speakers", index,
                   count);
    speakers.push_back({name, espeak_voice, index});
  }
  std::ranges::stable_sort(speakers, {}, [&](const Speaker& speaker) {
    return std::pair(speaker.index != first, speaker.index);
  });
  return speakers;
}

// The defaults are Piper's.
Result<Voice> ReadPiperConfig(const nlohmann::json& config, const Graph& graph) {
  Voice voice{.kind = VoiceKind::kPiper, .ids_input = kPiperIds};
  HEARTH_ASSIGN(voice.sample_rate, Setting<int>(config, "audio/sample_rate"));
  HEARTH_ASSIGN(voice.noise_scale, Setting<float>(config, "inference/noise_scale", 0.667f));
  HEARTH_ASSIGN(voice.length_scale, Setting<float>(config, "inference/length_scale", 1));
  HEARTH_ASSIGN(voice.duration_noise_scale, Setting<float>(config, "inference/noise_w", 0.8f));
  HEARTH_ASSIGN(voice.speakers, ReadPiperSpeakers(config, graph));
  HEARTH_ASSIGN(std::string language,
                Setting<std::string>(config, "language/code", voice.speakers[0].espeak_voice));
  std::ranges::replace(language, '_', '-');
  if (!language.empty()) voice.languages = {language};
  HEARTH_TRY(
      ReadPiperSymbols(config, UsesOf(graph, FindInput(graph, kPiperIds)).table_rows, voice));
  HEARTH_TRY(voice.Check());
  return voice;
}

}  // namespace

bool HasPiperInputs(const Graph& graph) {
  const auto has = [&](const char* name) { return FindInput(graph, name) != kNone; };
  return has(kPiperIds) && has(voice_input::kLengths) && has(voice_input::kScales) &&
         graph.inputs.size() == (has(voice_input::kSpeaker) ? 4 : 3);
}

Result<Voice> ReadPiperVoice(const Graph& graph, Report& report) {
  const Path file = graph.files.back().string() + ".json";
  const Result<std::string> text = ReadTextFile(file);
  if (!text && text.error().code == ErrorCode::kNotFound) {
    return Fail(ErrorCode::kNotFound, "it was converted without Piper's {} beside it",
                file.filename().string());
  }
  HEARTH_TRY(text);
  report.files.push_back(file);
  HEARTH_ASSIGN(const nlohmann::json config, ParseJsonObject(*text, file.string()));
  Result<Voice> voice = ReadPiperConfig(config, graph);
  if (!voice) return InContext(file.string(), voice.error());
  if (voice->speakers[0].espeak_voice == "ar") {
    report.warnings.emplace_back(
        "Piper adds vowel marks to Arabic text, and Hearth does not: send text that has them");
  }
  return voice;
}

}  // namespace hearth
