#include "converter/files/model_config.h"

#include <algorithm>

#include "converter/files/json_file.h"
#include "engine/package/description.h"

namespace hearth {

using nlohmann::json;

Result<ModelConfig> ReadModelConfig(std::span<const Path> folders) {
  HEARTH_ASSIGN(const json model, ReadJsonFile(folders, "config.json"));
  HEARTH_ASSIGN(const json generation, ReadJsonFile(folders, "generation_config.json"));
  HEARTH_ASSIGN(const json genai, ReadJsonFile(folders, "genai_config.json"));
  ModelConfig config;
  for (const json* section :
       {&model, &Field(model, "text_config"), &generation, &Field(genai, "model")}) {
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
  return config;
}

}  // namespace hearth
