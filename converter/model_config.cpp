#include "converter/model_config.h"

#include <algorithm>
#include <limits>

#include "converter/json_file.h"
#include "engine/package/description.h"

namespace hearth {
namespace {

using nlohmann::json;

// What transformers uses when a file turns sampling on and leaves top_k out.
constexpr int kDefaultTopK = 50;

void AddEndTokens(const json& section, std::vector<TokenId>& tokens) {
  // Iterating a number visits just that number, and null nothing.
  for (const json& id : Field(section, "eos_token_id")) {
    if (id.is_number_unsigned() && id <= std::numeric_limits<TokenId>::max()) tokens.push_back(id);
  }
}

Result<SamplingOptions> ReadSampling(const json& section) {
  const auto number = [&](const char* key, double fallback, double most) -> Result<float> {
    const json& field = Field(section, key);
    if (field.is_null()) return static_cast<float>(fallback);
    if (field.is_number() && field >= 0 && field <= most) return field.get<float>();
    return Fail(ErrorCode::kBadFile, "the generation configuration's {} is not from 0 to {}", key,
                most);
  };
  const bool samples = Field(section, "do_sample") == true;
  SamplingOptions sampling;
  HEARTH_ASSIGN(sampling.repetition_penalty, number("repetition_penalty", 1, 100));
  // A greedy model's other settings are an exporter's filler, and must not narrow what a user
  // gets by asking for a temperature.
  if (!samples) return sampling;
  HEARTH_ASSIGN(sampling.temperature, number("temperature", 1, 100));
  HEARTH_ASSIGN(const float top_k, number("top_k", kDefaultTopK, kMaxDimension));
  sampling.top_k = static_cast<int>(top_k);
  HEARTH_ASSIGN(sampling.top_p, number("top_p", 1, 1));
  HEARTH_ASSIGN(sampling.min_p, number("min_p", 0, 1));
  return sampling;
}

}  // namespace

Result<ModelConfig> ReadModelConfig(std::span<const Path> folders) {
  HEARTH_ASSIGN(const json model, ReadJsonFile(folders, "config.json"));
  HEARTH_ASSIGN(const json generation, ReadJsonFile(folders, "generation_config.json"));
  HEARTH_ASSIGN(const json genai, ReadJsonFile(folders, "genai_config.json"));
  ModelConfig config;
  for (const json* section :
       {&model, &Field(model, "text_config"), &generation, &Field(genai, "model")}) {
    AddEndTokens(*section, config.defaults.end_tokens);
    for (const char* key : {"max_position_embeddings", "n_positions", "context_length"}) {
      const json& length = Field(*section, key);
      if (!length.is_number_unsigned() || length == 0) continue;
      // The longest counts: rotary scaling extends a model past max_position_embeddings.
      config.context_length =
          std::max(config.context_length.value_or(0),
                   static_cast<int>(std::min<uint64_t>(length.get<uint64_t>(), kMaxContextLength)));
    }
  }
  const json& session = Field(Field(Field(genai, "model"), "decoder"), "session_options");
  for (const json& provider : Field(session, "provider_options")) {
    config.for_cuda |= provider.contains("cuda");
  }
  HEARTH_ASSIGN(config.defaults.sampling,
                ReadSampling(generation.is_null() ? Field(genai, "search") : generation));
  return config;
}

}  // namespace hearth
