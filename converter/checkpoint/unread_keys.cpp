#include "converter/checkpoint/unread_keys.h"

#include <algorithm>
#include <sstream>
#include <string_view>

#include "converter/text/settings.h"
#include "converter/text/tokenizer_choice.h"

namespace hearth::checkpoint {
namespace {

// How the model is loaded and run, what it returns, and what its labels are.
constexpr std::string_view kLoadingKeys =
    "architectures attn_implementation auto_map cache_implementation chunk_size_feed_forward "
    "id2label is_llama_config keys_to_ignore_at_inference label2id language_model_only model_type "
    "num_labels output_attentions output_hidden_states output_past pretraining_tp problem_type "
    "return_dict sentence_transformers task_specific_params torchscript transformers.js_config "
    "use_bfloat16 use_cache";

// Older versions of transformers kept these in config.json. ReadGenerationDefaults judges them.
constexpr std::string_view kGenerationKeys =
    "bad_words_ids begin_suppress_tokens diversity_penalty do_sample early_stopping "
    "encoder_no_repeat_ngram_size exponential_decay_length_penalty length_penalty max_length "
    "min_length no_repeat_ngram_size num_beam_groups num_beams num_return_sequences output_scores "
    "prefix remove_invalid_values repetition_penalty return_dict_in_generate suppress_tokens "
    "temperature top_k top_p typical_p";

// A key with one of these words is about training, the tokenizer, a tool, or a part of the
// checkpoint that a text does not pass through.
constexpr std::string_view kHarmlessWords =
    "checkpointing classifier dropout dtype finetuned finetuning flash image init initializer loss "
    "mm mtp pdrop pooler tokenizer train training unsloth version video vision";

// Keys that only some families have, each with the value at which it says what all the others do.
constexpr Settings::Neutral kNeutralValues[] = {{"add_cross_attention", "false"},
                                                {"attention_bias", "false"},
                                                {"bias", "false"},
                                                {"is_causal", "true"},
                                                {"is_decoder", "false"},
                                                {"is_encoder_decoder", "false"},
                                                {"lm_head_bias", "false"},
                                                {"mlp_bias", "false"},
                                                {"partial_rotary_factor", "1"},
                                                {"rope_interleaved", "false"},
                                                {"tie_encoder_decoder", "false"},
                                                {"use_mrope", "false"},
                                                {"use_sliding_window", "false"}};

// Keys that some families read, and that transformers has no use for in the others.
constexpr std::string_view kKeysOfOtherFamilies =
    "attention_bias head_dim hidden_act hidden_activation layer_norm_eps max_window_layers "
    "mlp_bias num_key_value_heads rms_norm_eps";

// With one of these words in its key, even a text or `false` may choose another computation.
constexpr std::string_view kArithmeticWords =
    "act activation alibi attention attn bias causal conv embedding embeddings expert experts ffn "
    "gate head heads layer layers layernorm logit logits mask mlp moe norm pos position qk quant "
    "quantization residual rope rotary scale scaling softmax window";

bool HasAnyWord(std::string key, std::string_view list) {
  std::ranges::replace(key, '_', ' ');
  std::istringstream words(key);
  for (std::string word; words >> word;) {
    if (HasWord(list, word)) return true;
  }
  return false;
}

}  // namespace

UnreadKey JudgeUnreadKey(const std::string& key, const nlohmann::json& value) {
  const auto is_neutral = [&](const Settings::Neutral& neutral) {
    return neutral.key == key && value == nlohmann::json::parse(neutral.value);
  };
  // transformers' own notes start with an underscore.
  if (value.empty() || key.starts_with('_') || key.ends_with("_token_id") ||
      key.ends_with("_token_index") || HasWord(kLoadingKeys, key) ||
      HasWord(kGenerationKeys, key) || HasAnyWord(key, kHarmlessWords) ||
      std::ranges::any_of(kNeutralValues, is_neutral)) {
    return UnreadKey::kHarmless;
  }
  const bool is_note = (value.is_string() || value == false) && !HasAnyWord(key, kArithmeticWords);
  return is_note || HasWord(kKeysOfOtherFamilies, key) ? UnreadKey::kIgnored
                                                       : UnreadKey::kMayChangeResult;
}

}  // namespace hearth::checkpoint
