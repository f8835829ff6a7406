#include "converter/text/generation_config.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "engine/tasks/generate/text_stream.h"

namespace hearth {
namespace {

using nlohmann::json;
using Tokens = std::vector<TokenId>;

// What transformers uses when a file turns sampling on and leaves top_k out.
constexpr int kDefaultTopK = 50;
// transformers' default, which older versions wrote into every file.
constexpr int kFillerMaxLength = 20;
constexpr double kLargestFactor = 100;
// A bias this far below zero is a ban.
constexpr double kLargestBias = 1e29;

// The keys of beam search, such as length_penalty, do nothing with one beam.
constexpr Settings::Neutral kUnimplementedGenerationKeys[] = {{"num_beams", "1"},
                                                              {"num_return_sequences", "1"},
                                                              {"penalty_alpha", "0"},
                                                              {"dola_layers"},
                                                              {"constraints"},
                                                              {"force_words_ids"},
                                                              {"guidance_scale", "1"},
                                                              {"watermarking_config"},
                                                              {"token_healing", "false"},
                                                              {"max_time"},
                                                              {"is_assistant", "false"},
                                                              {"assistant_ensemble_weight"}};

bool IsId(const json& id, int vocabulary_size) {
  return id.is_number_unsigned() && std::cmp_less(id.get<uint64_t>(), vocabulary_size);
}

// Reads an id or a list of ids. Ids outside the vocabulary are never generated, so they are
// ignored, as in transformers.
Tokens KnownIds(const json& ids, int vocabulary_size) {
  Tokens known;
  // Iterating a number visits just that number, and null nothing.
  for (const json& id : ids) {
    if (IsId(id, vocabulary_size)) known.push_back(id);
  }
  return known;
}

class RulesReader {
 public:
  RulesReader(const Settings& config, int vocabulary_size)
      : config_(config), vocabulary_size_(vocabulary_size) {}

  Result<LogitRules> Read() && {
    HEARTH_TRY(ReadBiases());
    HEARTH_TRY(ReadBans());
    for (const auto& [tokens, bias] : biases_) rules_.sequence_bias.push_back({tokens, bias});
    HEARTH_ASSIGN(rules_.begin_suppress_tokens, Suppressed("begin_suppress_tokens"));
    const char* forced_bos =
        config_["force_bos_token_to_be_generated"] == true ? "bos_token_id" : "forced_bos_token_id";
    HEARTH_ASSIGN(rules_.forced_bos_tokens, Ids(forced_bos, config_[forced_bos]));
    HEARTH_ASSIGN(rules_.forced_eos_tokens,
                  Ids("forced_eos_token_id", config_["forced_eos_token_id"]));
    HEARTH_ASSIGN(rules_.no_repeat_ngram_size, config_.Count("no_repeat_ngram_size", 0));
    HEARTH_ASSIGN(rules_.encoder_no_repeat_ngram_size,
                  config_.Count("encoder_no_repeat_ngram_size", 0));
    HEARTH_ASSIGN(rules_.encoder_repetition_penalty,
                  ReadPenalty(config_, "encoder_repetition_penalty"));
    HEARTH_ASSIGN(rules_.min_new_tokens, config_.Count("min_new_tokens", 0));
    if (config_["min_new_tokens"].is_null()) {
      HEARTH_ASSIGN(rules_.min_length, config_.Count("min_length", 0));
    }
    HEARTH_TRY(ReadDecay());
    return std::move(rules_);
  }

  static Result<float> ReadPenalty(const Settings& config, std::string_view key) {
    HEARTH_ASSIGN(const float penalty, config.Number(key, 1, kLargestFactor));
    if (penalty > 0) return penalty;
    return config.Invalid(key, "above 0");
  }

 private:
  Result<Tokens> Ids(std::string_view key, const json& ids) const {
    Tokens known = KnownIds(ids, vocabulary_size_);
    if (known.size() == ids.size() && !ids.is_object()) return known;
    return config_.Invalid(key, fmt::format("made of token ids below {}", vocabulary_size_));
  }

  Result<Tokens> Suppressed(std::string_view key) const {
    const json& ids = config_[key];
    if (ids.is_object() ||
        !std::all_of(ids.begin(), ids.end(), std::mem_fn(&json::is_number_integer))) {
      return config_.Invalid(key, "a list of token ids");
    }
    return KnownIds(ids, vocabulary_size_);
  }

  Status ReadBiases() {
    constexpr std::string_view kKey = "sequence_bias";
    for (const json& pair : config_[kKey]) {
      if (!pair.is_array() || pair.size() != 2 || pair[0].empty() || !pair[1].is_number()) {
        return config_.Invalid(kKey, "a list of [[id, ...], bias]");
      }
      HEARTH_ASSIGN(const Tokens tokens, Ids(kKey, pair[0]));
      const double bias = std::min(pair[1].get<double>(), kLargestBias);
      biases_[tokens] = bias <= -kLargestBias ? -INFINITY : static_cast<float>(bias);
    }
    return {};
  }

  Status ReadBans() {
    constexpr std::string_view kKey = "bad_words_ids";
    const Tokens ends = KnownIds(config_["eos_token_id"], vocabulary_size_);
    for (const json& word : config_[kKey]) {
      if (!word.is_array() || word.empty()) return config_.Invalid(kKey, "a list of lists of ids");
      HEARTH_ASSIGN(const Tokens tokens, Ids(kKey, word));
      // As in transformers, an end token is no bad word.
      if (tokens.size() > 1 || std::ranges::count(ends, tokens[0]) == 0)
        biases_[tokens] = -INFINITY;
    }
    HEARTH_ASSIGN(const Tokens suppressed, Suppressed("suppress_tokens"));
    for (const TokenId token : suppressed) biases_[{token}] = -INFINITY;
    return {};
  }

  Status ReadDecay() {
    constexpr std::string_view kKey = "exponential_decay_length_penalty";
    const json& pair = config_[kKey];
    if (pair.is_null()) return {};
    if (!pair.is_array() || pair.size() != 2) return config_.Invalid(kKey, "[start, factor]");
    const Settings parts({{"start", pair[0]}, {"factor", pair[1]}}, std::string(kKey));
    HEARTH_ASSIGN(rules_.decay_start, parts.Count("start", 0));
    HEARTH_ASSIGN(rules_.decay_factor, ReadPenalty(parts, "factor"));
    return {};
  }

  const Settings& config_;
  const int vocabulary_size_;
  std::map<Tokens, float> biases_;
  LogitRules rules_;
};

Status ReadSampling(const Settings& config, SamplingOptions& sampling) {
  HEARTH_ASSIGN(const bool samples, config.Flag("do_sample", false));
  // A greedy model's other settings are an exporter's filler, and must not narrow what a user
  // gets by asking for a temperature.
  if (!samples) return {};
  HEARTH_ASSIGN(sampling.temperature, config.Number("temperature", 1, kLargestFactor));
  HEARTH_ASSIGN(sampling.top_k, config.Count("top_k", kDefaultTopK));
  for (const auto& [key, share] :
       {std::pair("top_p", &sampling.top_p), std::pair("min_p", &sampling.min_p),
        std::pair("top_h", &sampling.top_h), std::pair("typical_p", &sampling.typical_p),
        std::pair("epsilon_cutoff", &sampling.epsilon_cutoff),
        std::pair("eta_cutoff", &sampling.eta_cutoff)}) {
    HEARTH_ASSIGN(*share, config.Number(key, *share, 1));
  }
  // In transformers, a cutoff of 1 is off.
  if (sampling.epsilon_cutoff == 1) sampling.epsilon_cutoff = 0;
  if (sampling.eta_cutoff == 1) sampling.eta_cutoff = 0;
  return {};
}

// transformers also finds a stop string in the spelling of a special token, which here has no text.
// Such a token is therefore made an end token.
Status ReadStopStrings(const Settings& config, const CompiledText* text,
                       GenerationDefaults& defaults) {
  constexpr std::string_view kKey = "stop_strings";
  for (const json& each : config[kKey]) {
    if (!each.is_string()) return config.Invalid(kKey, "a list of strings");
    if (text == nullptr) return config.NotImplemented(kKey, "add a tokenizer.json, or remove it");
    const auto& stop = each.get_ref<const std::string&>();
    for (const auto& [spelling, id] : text->special_tokens) {
      if (spelling.find(stop) != std::string::npos) {
        defaults.end_tokens.push_back(id);
      } else if (stop.find(spelling) != std::string::npos) {
        return config.NotImplemented(
            kKey, fmt::format("make the special token {} a stop string of its own", spelling));
      }
    }
    defaults.stop_strings.push_back(stop);
  }
  const Status sound = CheckStopStrings(defaults.stop_strings);
  return sound ? sound : InContext(kKey, sound.error());
}

Status AddEndTokens(std::span<const Path> folders, int vocabulary_size, Tokens& ends) {
  HEARTH_ASSIGN(const json model, ReadJsonFile(folders, "config.json"));
  HEARTH_ASSIGN(const json generation, ReadJsonFile(folders, "generation_config.json"));
  HEARTH_ASSIGN(const json genai, ReadJsonFile(folders, "genai_config.json"));
  for (const json* section :
       {&model, &Field(model, "text_config"), &generation, &Field(genai, "model")}) {
    std::ranges::copy(KnownIds(Field(*section, "eos_token_id"), vocabulary_size),
                      std::back_inserter(ends));
  }
  return {};
}

}  // namespace

Result<Settings> FindGenerationConfig(std::span<const Path> folders) {
  HEARTH_ASSIGN(Settings generation, Settings::Read(folders, "generation_config.json"));
  if (generation.exist()) return generation;
  HEARTH_ASSIGN(const json genai, ReadJsonFile(folders, "genai_config.json"));
  HEARTH_ASSIGN(const json model, ReadJsonFile(folders, "config.json"));
  const json& search = Field(genai, "search");
  // A later section overrides the keys of an earlier one.
  json merged = json::object();
  for (const json* section : {&Field(model, "text_config"), &Field(model, "generator"),
                              &Field(model, "decoder"), &model, &search}) {
    for (const auto& entry : section->items()) {
      if (!entry.value().is_null()) merged[entry.key()] = entry.value();
    }
  }
  return Settings(std::move(merged),
                  search.is_null() ? "config.json" : "genai_config.json or config.json");
}

Result<GenerationDefaults> ReadDecodingRules(const Settings& config, int vocabulary_size,
                                             int context_length) {
  HEARTH_TRY(config.RequireNeutral(kUnimplementedGenerationKeys));
  GenerationDefaults defaults;
  HEARTH_ASSIGN(defaults.rules, RulesReader(config, vocabulary_size).Read());
  HEARTH_ASSIGN(defaults.sampling.repetition_penalty,
                RulesReader::ReadPenalty(config, "repetition_penalty"));
  HEARTH_ASSIGN(defaults.max_new_tokens, config.Count("max_new_tokens", 0));
  HEARTH_ASSIGN(const int max_length, config.Count("max_length", 0));
  if (max_length != kFillerMaxLength && max_length < context_length)
    defaults.max_length = max_length;
  return defaults;
}

Result<GenerationDefaults> ReadGenerationDefaults(std::span<const Path> folders,
                                                  int vocabulary_size, int context_length,
                                                  const CompiledText* text) {
  HEARTH_ASSIGN(const Settings config, FindGenerationConfig(folders));
  HEARTH_ASSIGN(GenerationDefaults defaults,
                ReadDecodingRules(config, vocabulary_size, context_length));
  HEARTH_TRY(ReadSampling(config, defaults.sampling));
  HEARTH_TRY(ReadStopStrings(config, text, defaults));
  Tokens& ends = defaults.end_tokens;
  HEARTH_TRY(AddEndTokens(folders, vocabulary_size, ends));
  if (text != nullptr) ends.insert(ends.end(), text->end_tokens.begin(), text->end_tokens.end());
  std::erase_if(ends, [&](TokenId id) { return id >= vocabulary_size; });
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  return defaults;
}

}  // namespace hearth
