// Turns a model's tokenizer files into the tables that TextModel reads in place.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/base/file.h"
#include "engine/base/result.h"
#include "engine/base/token.h"

namespace hearth {

struct CompiledText {
  std::vector<std::byte> bytes;
  int vocabulary_size = 0;            // The highest id, plus one.
  std::vector<TokenId> end_tokens;    // Those that the tokenizer's configuration files name.
  std::vector<std::string> warnings;  // For the user: what converted, but will not work as given.
};

// Takes each file from the first of `folders` that has it. Empty if there is no tokenizer.json.
// A part of the tokenizer that Hearth does not implement is refused by name. A chat template that
// it cannot render is only a warning, since the model can still continue raw text.
Result<std::optional<CompiledText>> CompileText(std::span<const Path> folders);

}  // namespace hearth
