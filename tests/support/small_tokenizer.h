#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "converter/text/compile_text.h"
#include "engine/text/text_model.h"
#include "tests/support/results.h"
#include "tests/support/temp_dir.h"

namespace hearth {

// A byte-fallback tokenizer in Llama 2's style. The ids from 100 are the bytes.
inline std::string SmallTokenizerJson() {
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte)
    bytes += fmt::format(R"(,"<0x{:02X}>":{})", byte, 100 + byte);
  return R"({
    "added_tokens": [{"id": 1, "content": "<s>", "special": true},
                     {"id": 2, "content": "</s>", "special": true}],
    "normalizer": {"type": "NFC"},
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"},
    "post_processor": {"type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [1]}},
                       "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]},
    "decoder": {"type": "Sequence", "decoders": [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"},
        {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
    "model": {"type": "BPE", "byte_fallback": true, "ignore_merges": true, "dropout": null,
              "merges": ["▁ a", "a b"],
              "vocab": {"▁": 3, "a": 4, "b": 5, "▁a": 6, "ab": 7, "▁bb": 8)" +
         bytes + "}}}";
}

// A TextModel with the bytes that it reads.
struct OwnedText {
  explicit OwnedText(const Path& folder)
      : bytes(Must(CompileText({&folder, 1})).value().bytes), model(Must(TextModel::Open(bytes))) {}

  std::vector<std::byte> bytes;
  std::unique_ptr<const TextModel> model;
};

inline OwnedText SmallText(std::string_view chat_template = "") {
  const TempDir folder;
  folder.Write("tokenizer.json", SmallTokenizerJson());
  if (!chat_template.empty()) folder.Write("chat_template.jinja", chat_template);
  return OwnedText(folder.path());
}

}  // namespace hearth
