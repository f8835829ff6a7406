// transformers 5 takes only the vocabulary, the merges and the post-processor from tokenizer.json,
// if the tokenizer has a class of its own. The class builds the rest from tokenizer_config.json.
#pragma once

#include <string>

#include "converter/text/settings.h"

namespace hearth {

// What a tokenizer class sets besides the stages of the pipeline.
struct TokenizerClass {
  // The class's special tokens, where the configuration names none.
  nlohmann::json default_tokens = nlohmann::json::object();
  // If set, the configuration keys of the tokens that go before and after a sequence. They replace
  // the post-processor's tokens.
  std::optional<std::pair<std::string, std::string>> around;
  bool model_has_unknown = false;  // The model's unknown token is the configuration's unk_token.
};

// Rewrites the stages of `tokenizer`, the contents of tokenizer.json, as AutoTokenizer would build
// them. `model` is config.json.
Result<TokenizerClass> ApplyTokenizerClass(const Settings& config, const Settings& model,
                                           nlohmann::json& tokenizer);

}  // namespace hearth
