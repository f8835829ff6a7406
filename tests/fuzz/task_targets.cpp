// The text that is spoken, and the files that describe a voice or a picture's processor.
#include <tuple>

#include "converter/tasks/image_input.h"
#include "converter/tasks/picture_files.h"
#include "engine/tasks/speak/phonemes.h"
#include "engine/tasks/speak/sentences.h"
#include "engine/text/unicode.h"
#include "tests/fuzz/targets.h"

namespace hearth::fuzz {
namespace {

Voice SmallVoice() {
  return {.sample_rate = 16000,
          .languages = {"en"},
          .speakers = {{"a", "en-us", 0}, {"b", "", 1}},
          .symbols = {{"a", {3, 0}}, {"aé", {4, 0}}, {" ", {5, 0}}, {".", {6, 0}}},
          .start_ids = {1, 0},
          .end_ids = {2},
          .ids_input = "input"};
}

}  // namespace

void Sentences(std::string_view data) {
  const auto split = [&](size_t piece) -> Result<std::vector<std::string>> {
    SentenceSplitter splitter;
    std::vector<std::string> sentences;
    for (size_t at = 0; at <= data.size(); at += piece) {
      HEARTH_TRY(splitter.Append(data.substr(at, piece), at + piece > data.size()));
      while (auto sentence = splitter.Next()) sentences.push_back(std::move(*sentence));
    }
    Require(splitter.done(), "text is left over");
    return sentences;
  };
  const auto whole = split(data.size() + 1), in_pieces = split(1);
  Require(whole.has_value() == IsValidUtf8(data) && in_pieces.has_value() == IsValidUtf8(data),
          "only text that is not UTF-8 is refused");
  if (!whole) return;
  Require(*whole == *in_pieces, "the cuts matter");
  for (const std::string& sentence : *whole)
    Require(IsValidUtf8(sentence) && sentence.size() <= kMaxSentenceBytes,
            "a sentence is cut badly");
  ToUtterances(SmallVoice(), data);
}

// The bits to flip in a sound one.
void StoredVoice(std::string_view data) {
  std::vector<std::byte> bytes = SmallVoice().Encode();
  for (size_t at = 0; at < data.size(); ++at)
    bytes[at % bytes.size()] ^= static_cast<std::byte>(data[at]);
  if (const auto voice = Voice::Decode(bytes)) ToUtterances(*voice, "aé a. b");
}

// preprocessor_config.json, processor_config.json, tokenizer.json and config.json, with NULs
// between.
void PictureProcessor(std::string_view data) {
  Path folder;
  for (const char* name : {"preprocessor_config.json", "processor_config.json", "tokenizer.json"}) {
    const size_t cut = std::min(data.find('\0'), data.size());
    folder = WriteInput(name, data.substr(0, cut)).parent_path();
    data.remove_prefix(std::min(cut + 1, data.size()));
  }
  WriteInput("config.json", data);
  const std::optional<ImageInput> image = ReadImageInput({&folder, 1});
  Require(!image || image->valid(), "a package could not hold its sizes");
  const auto text = CompileText({&folder, 1}).value_or(std::nullopt);
  if (text) std::ignore = ReadPictureFiles({&folder, 1}, *text);
}

}  // namespace hearth::fuzz
