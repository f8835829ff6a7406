// The tables of text.fbs that come from the vocabulary.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "converter/text/tokenizer_spec.h"
#include "engine/base/result.h"
#include "engine/base/token.h"
#include "engine/text/bpe.h"

namespace hearth {

struct Vocabulary {
  int size = 0;
  std::vector<uint32_t> token_starts;
  std::vector<uint8_t> token_bytes;

  std::vector<uint32_t> characters;
  std::vector<TokenId> character_ids;
  std::vector<TokenId> byte_ids;
  TokenId unknown_id = kNoToken;
  std::vector<uint32_t> merge_starts;
  std::vector<uint64_t> merges;
  std::map<std::string, TokenId> whole_words;
};

Result<Vocabulary> BuildVocabulary(const TokenizerSpec& spec);

}  // namespace hearth
