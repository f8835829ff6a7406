#include "converter/tasks/speech_files.h"

#include <algorithm>
#include <map>

#include "converter/text/generation_config.h"
#include "converter/text/whisper_languages.h"
#include "engine/package/description.h"

namespace hearth {
namespace {

using nlohmann::json;

// The English-only models have the languages' tokens too, and one text token fewer.
constexpr TokenId kMultilingualEnd = 50257;

// OpenAI's own limit for an audio window. A smaller limit would drop the speech past it.
constexpr int kFewestWindowTokens = 224;

// Hearth has its own rules for silence and loops, and no audio window sees the text of another.
constexpr Settings::Neutral kNotImplemented[] = {{"no_speech_threshold"},
                                                 {"logprob_threshold"},
                                                 {"compression_ratio_threshold"},
                                                 {"condition_on_prev_tokens", "false"},
                                                 {"_detect_timestamp_from_logprob", "true"},
                                                 {"stop_strings", "[]"},
                                                 {"forced_bos_token_id"},
                                                 {"forced_eos_token_id"},
                                                 {"encoder_no_repeat_ngram_size", "0"},
                                                 {"encoder_repetition_penalty", "1"}};

constexpr Settings::Neutral kFeatures[] = {{"sampling_rate", "16000"}, {"n_fft", "400"},
                                           {"hop_length", "160"},      {"chunk_length", "30"},
                                           {"padding_value", "0"},     {"dither", "0"}};

bool IsId(const json& id) { return id.is_number_unsigned() && id < kMaxDimension; }

std::vector<TokenId> IdsOf(const json& list) {
  std::vector<TokenId> ids;
  for (const json& id : list) {
    if (IsId(id)) ids.push_back(id);
  }
  return ids;
}

Result<SpeechTokens> FindTokens(std::map<std::string, TokenId> ids) {
  // Its name before large-v3.
  if (ids.contains("nocaptions")) ids.try_emplace("nospeech", ids["nocaptions"]);
  SpeechTokens tokens;
  for (const auto& [name, token] :
       {std::pair("endoftext", &tokens.end), std::pair("startoftranscript", &tokens.start),
        std::pair("translate", &tokens.translate), std::pair("transcribe", &tokens.transcribe),
        std::pair("startofprev", &tokens.previous), std::pair("nospeech", &tokens.no_speech),
        std::pair("notimestamps", &tokens.no_timestamps)}) {
    if (!ids.contains(name)) {
      return Fail(ErrorCode::kBadFile, "tokenizer.json has no token <|{}|>", name);
    }
    *token = ids[name];
  }
  return tokens;
}

// The tokenizer's ids are used, so a configuration that has others cannot be followed.
Status CheckSameTokens(const Settings& config, const SpeechTokens& tokens) {
  const Settings tasks = config.Section("task_to_id");
  for (const auto& [settings, key, token] :
       {std::tuple(&config, "decoder_start_token_id", tokens.start),
        std::tuple(&config, "eos_token_id", tokens.end),
        std::tuple(&config, "no_timestamps_token_id", tokens.no_timestamps),
        std::tuple(&config, "prev_sot_token_id", tokens.previous),
        std::tuple(&tasks, "transcribe", tokens.transcribe),
        std::tuple(&tasks, "translate", tokens.translate)}) {
    for (const json& id : (*settings)[key]) {
      if (id != token)
        return settings->Invalid(key, fmt::format("{}, as in tokenizer.json", token));
    }
  }
  return {};
}

// Those of lang_to_id, or else all of the tokenizer's.
Result<std::vector<Language>> ReadLanguages(const Settings& config,
                                            const std::map<std::string, TokenId>& ids,
                                            const SpeechTokens& tokens) {
  std::vector<Language> languages;
  const json& listed = config["lang_to_id"];
  for (const auto& [code, id] : ids) {
    const bool is_language =
        listed.empty() ? id > tokens.start && id < std::min(tokens.translate, tokens.transcribe)
                       : Field(listed, fmt::format("<|{}|>", code)) == id;
    if (is_language) languages.push_back({code, id});
  }
  if (listed.empty() || listed.size() == languages.size()) return languages;
  return config.Invalid("lang_to_id", "tokens of tokenizer.json, with their ids");
}

// The older way to name the language and the task: [position, id] after the start token.
Status ReadForcedIds(const Settings& config, SpeechInfo& info) {
  constexpr std::string_view kKey = "forced_decoder_ids";
  const SpeechTokens& tokens = info.tokens;
  for (const json& pair : config[kKey]) {
    if (!pair.is_array() || pair.size() != 2)
      return config.Invalid(kKey, "a list of [position, id]");
    const json& id = pair[1];
    const auto language = std::ranges::find_if(
        info.languages, [&](const Language& each) { return id == each.token; });
    if (language != info.languages.end()) {
      info.language = language->code;
    } else if (id == tokens.translate && !info.languages.empty()) {
      info.translates = true;
    } else if (!id.is_null() && id != tokens.transcribe && id != tokens.no_timestamps) {
      return config.NotImplemented(kKey, "keep only a language, a task and <|notimestamps|> in it");
    }
  }
  return {};
}

Status ReadLanguageAndTask(const Settings& config, const Settings& model, SpeechInfo& info) {
  if (config["language"].is_null() && config["task"].is_null()) {
    return ReadForcedIds(config["forced_decoder_ids"].is_null() ? model : config, info);
  }
  HEARTH_ASSIGN(const std::string task, config.Text("task", "transcribe"));
  info.translates = task == "translate" && !info.languages.empty();
  if (!info.translates && task != "transcribe") {
    return config.Invalid("task", "transcribe, or for a multilingual model, translate");
  }
  HEARTH_ASSIGN(const std::string language, config.Text("language", ""));
  info.language = WhisperLanguageCode(language);
  const bool is_known = info.languages.empty() ? info.language == "en"
                                               : std::ranges::count(info.languages, info.language,
                                                                    &Language::code) != 0;
  if (is_known || language.empty()) return {};
  return config.Invalid("language", "one of the model's languages");
}

Result<std::vector<int>> ReadAlignmentHeads(const Settings& config) {
  std::vector<int> heads;
  for (const json& pair : config["alignment_heads"]) {
    if (!pair.is_array() || pair.size() != 2 || !IsId(pair[0]) || !IsId(pair[1]))
      return config.Invalid("alignment_heads", "a list of [layer, head]");
    heads.insert(heads.end(), {pair[0].get<int>(), pair[1].get<int>()});
  }
  return heads;
}

}  // namespace

Result<std::optional<SpeechInfo>> ReadSpeechFiles(std::span<const Path> folders) {
  HEARTH_ASSIGN(const json tokenizer, ReadJsonFile(folders, "tokenizer.json"));
  std::map<std::string, TokenId> ids;
  for (const json& token : Field(tokenizer, "added_tokens")) {
    const json& content = Field(token, "content");
    if (!content.is_string() || !IsId(Field(token, "id"))) continue;
    const auto& text = content.get_ref<const std::string&>();
    if (text.starts_with("<|") && text.ends_with("|>"))
      ids[text.substr(2, text.size() - 4)] = token["id"];
  }
  if (!ids.contains("startoftranscript")) return std::nullopt;
  SpeechInfo info;
  HEARTH_ASSIGN(info.tokens, FindTokens(ids));

  HEARTH_ASSIGN(const Settings model, Settings::Read(folders, "config.json"));
  HEARTH_ASSIGN(const Settings features, Settings::Read(folders, "preprocessor_config.json"));
  HEARTH_ASSIGN(const Settings config, FindGenerationConfig(folders));
  HEARTH_TRY(features.RequireNeutral(kFeatures));
  HEARTH_TRY(config.RequireNeutral(kNotImplemented));
  HEARTH_TRY(CheckSameTokens(config, info.tokens));
  if (IsId(model["num_mel_bins"])) info.mel_bins = model["num_mel_bins"];
  info.suppressed = IdsOf(config["suppress_tokens"]);
  info.suppressed_at_start = IdsOf(config["begin_suppress_tokens"]);
  if (constexpr const char* kKey = "max_initial_timestamp_index"; config.values().contains(kKey)) {
    HEARTH_ASSIGN(const int latest, config.Count(kKey, kEncoderPositions));
    info.latest_first_timestamp = std::min(latest, kEncoderPositions);
  }
  HEARTH_ASSIGN(const bool is_multilingual,
                config.Flag("is_multilingual", info.tokens.end >= kMultilingualEnd));
  if (is_multilingual) {
    HEARTH_ASSIGN(info.languages, ReadLanguages(config, ids, info.tokens));
  }
  HEARTH_TRY(ReadLanguageAndTask(config, model, info));
  HEARTH_ASSIGN(info.alignment_heads, ReadAlignmentHeads(config));
  return info;
}

// transformers takes Whisper's temperature only from the caller, so sampling is not read.
Result<GenerationDefaults> ReadSpeechDefaults(std::span<const Path> folders, int vocabulary_size,
                                              int context_length) {
  HEARTH_ASSIGN(const Settings config, FindGenerationConfig(folders));
  // SpeechInfo holds these.
  const Settings rest = config.Without({"suppress_tokens", "begin_suppress_tokens"});
  HEARTH_ASSIGN(GenerationDefaults defaults,
                ReadDecodingRules(rest, vocabulary_size, context_length));
  const bool counts_new = defaults.max_new_tokens > 0;
  const int most = counts_new ? defaults.max_new_tokens : defaults.max_length;
  if (most == 0 || most >= std::min(kFewestWindowTokens, context_length)) return defaults;
  return config.NotImplemented(
      counts_new ? "max_new_tokens" : "max_length",
      fmt::format("it would drop speech, so remove it or make it at least {}",
                  kFewestWindowTokens));
}

}  // namespace hearth
