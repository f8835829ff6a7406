// The generation settings that a package takes from the model's configuration files.
#pragma once

#include <string>
#include <vector>

#include "engine/base/token.h"

namespace hearth {

struct SamplingOptions {
  float temperature = 0;  // 0 picks the likeliest token.
  int top_k = 0;          // 0 keeps every token.
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;
  // Only a model's configuration sets the rest.
  float top_h = 0;  // 0 is off.
  float typical_p = 1;
  float epsilon_cutoff = 0;
  float eta_cutoff = 0;

  bool operator==(const SamplingOptions&) const = default;
};

// A bias on the logit of the last of `tokens`, applied when the sequence ends with the others.
struct SequenceBias {
  std::vector<TokenId> tokens;
  float bias = 0;  // Minus infinity bans the token.

  bool operator==(const SequenceBias&) const = default;
};

// transformers' logits processors, under the names of its GenerationConfig.
struct LogitRules {
  std::vector<SequenceBias> sequence_bias;  // With bad_words_ids and suppress_tokens as bans.
  std::vector<TokenId> begin_suppress_tokens;
  std::vector<TokenId> forced_bos_tokens;  // One of them follows a prompt of one token.
  // One of these is forced as the last token before the length limit.
  std::vector<TokenId> forced_eos_tokens;
  int no_repeat_ngram_size = 0;
  int encoder_no_repeat_ngram_size = 0;  // In both encoder_ fields, "encoder" means the prompt.
  float encoder_repetition_penalty = 1;
  int min_length = 0;  // Counts the prompt too.
  int min_new_tokens = 0;
  int decay_start = 0;  // `decay_start` and `decay_factor` are exponential_decay_length_penalty.
  float decay_factor = 1;

  bool operator==(const LogitRules&) const = default;
};

// What the model's own configuration files say about generating from it.
struct GenerationDefaults {
  SamplingOptions sampling;
  std::vector<TokenId> end_tokens;  // Every end token that any of the files names, sorted.
  LogitRules rules;
  std::vector<std::string> stop_strings;
  // For a request that sets no limit of its own. 0 means no limit.
  int max_new_tokens = 0;
  int max_length = 0;  // Counts the prompt too.
};

}  // namespace hearth
