#include "daemon/requests/working_memory.h"

#include <algorithm>

#include "engine/tasks/embed/embedder.h"

namespace hearth {
namespace {

// Bytes of memory per byte of text. Prose needs about 12. One very long word needs 32, and some
// tokenizers treat any text as one word.
constexpr uint64_t kPerTextByte = 32;

// A history is held as rows, as turns, as messages and as the template's values.
constexpr uint64_t kPerStoredByte = 4;
// No context holds more text. The rest of a history is fields that its template leaves out.
constexpr uint64_t kMostHistoryText = 2 << 20;

// A bound on a float takes some hundred rules, and any other byte of a schema about one.
constexpr uint64_t kPerBound = 96 << 10;
constexpr uint64_t kPerSchemaByte = 200;
// At the limit on rules.
constexpr uint64_t kMostGrammarBytes = 50 << 20;

uint64_t ForSchema(std::string_view schema) {
  // Of minimum, maximum and their exclusive kinds.
  constexpr std::string_view kBound = "imum\"";
  uint64_t bytes = schema.size() * kPerSchemaByte;
  for (size_t at = 0; (at = schema.find(kBound, at)) != std::string_view::npos; ++at)
    bytes += kPerBound;
  return bytes;
}

// No reranker takes more.
constexpr uint64_t kMostPairTokens = 8192;

uint64_t TextBytes(const ipc::Chat& chat) {
  uint64_t bytes = chat.ByteSizeLong();
  for (const ipc::ChatMessage& message : chat.messages()) {
    for (const ipc::Picture& picture : message.pictures()) bytes -= picture.rgb().size();
  }
  return bytes;
}

// They are tokenized one at a time.
uint64_t ForTexts(const google::protobuf::RepeatedPtrField<std::string>& texts) {
  size_t longest = 0;
  for (const std::string& text : texts) longest = std::max(longest, text.size());
  return kPerTextByte * longest;
}

}  // namespace

uint64_t BytesToPrepare(const ipc::Generate& request) {
  const uint64_t text = kPerTextByte * (request.text().size() + TextBytes(request.chat()) +
                                        request.tokens().ids_size());
  uint64_t grammar = ForSchema(request.json_schema());
  if (request.chat().tool_choice() == ipc::Chat::REQUIRED)
    grammar += ForSchema(request.chat().tools_json());
  for (const std::string& choice : request.choices()) grammar += choice.size() * kPerSchemaByte;
  return text + std::min(grammar, kMostGrammarBytes);
}

uint64_t BytesToPrepare(const ipc::Tokenize& request) {
  return kPerTextByte * (request.text().size() + TextBytes(request.chat()));
}

uint64_t BytesToPrepare(const ipc::Embed& request) { return ForTexts(request.texts()); }

// Each pair repeats the query, whose bytes are at least its tokens.
uint64_t BytesToPrepare(const ipc::Rerank& request) {
  const uint64_t repeated =
      std::min<uint64_t>(request.query().size(), kMostPairTokens) * sizeof(int64_t);
  return kPerTextByte * request.query().size() + ForTexts(request.documents()) +
         repeated * std::min<uint64_t>(request.documents_size(), kMaxEmbeddedTexts);
}

// Beside the pixels stand the two passes of their resizing, or their copies in a stored turn.
uint64_t BytesForPixels(uint64_t pixel_bytes) { return 3 * pixel_bytes; }

uint64_t BytesToShow(uint64_t stored_bytes) { return kPerStoredByte * stored_bytes; }

uint64_t BytesToContinue(uint64_t stored_bytes) {
  return BytesToShow(stored_bytes) + kPerTextByte * std::min(stored_bytes, kMostHistoryText);
}

}  // namespace hearth
