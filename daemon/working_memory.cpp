#include "daemon/working_memory.h"

#include <algorithm>

namespace hearth {
namespace {

// For each byte of text: of prose, and of one endless word.
constexpr uint64_t kUsualPerTextByte = 12;
constexpr uint64_t kMostPerTextByte = 32;

// A bound on a float takes some hundred rules, and any other byte of a schema about one.
constexpr uint64_t kPerBound = 128 << 10;
constexpr uint64_t kPerSchemaByte = 200;
// At the limit on rules.
constexpr uint64_t kMostGrammarBytes = 50 << 20;

Result<uint64_t> ForText(uint64_t bytes, const Budget& budget) {
  if (bytes * kUsualPerTextByte <= budget.LoneBytes()) return bytes * kMostPerTextByte;
  return Fail(ErrorCode::kResourceExhausted,
              "tokenizing {} bytes takes about {}, and the memory budget is {}", bytes,
              bytes * kUsualPerTextByte, budget.total_bytes);
}

uint64_t ForSchema(std::string_view schema) {
  // Of minimum, maximum and their exclusive kinds.
  constexpr std::string_view kBound = "imum\"";
  uint64_t bytes = schema.size() * kPerSchemaByte;
  for (size_t at = 0; (at = schema.find(kBound, at)) != std::string_view::npos; ++at)
    bytes += kPerBound;
  return bytes;
}

}  // namespace

Result<uint64_t> BytesToPrepare(const ipc::Generate& request, const Budget& budget) {
  HEARTH_ASSIGN(const uint64_t text, ForText(request.text().size() + request.chat().ByteSizeLong() +
                                                 request.tokens().ids_size(),
                                             budget));
  uint64_t grammar = ForSchema(request.json_schema());
  if (request.chat().tool_choice() == ipc::Chat::REQUIRED)
    grammar += ForSchema(request.chat().tools_json());
  for (const std::string& choice : request.choices()) grammar += choice.size() * kPerSchemaByte;
  return text + std::min(grammar, kMostGrammarBytes);
}

Result<uint64_t> BytesToPrepare(const ipc::Tokenize& request, const Budget& budget) {
  return ForText(request.ByteSizeLong(), budget);
}

// Its texts are tokenized one at a time.
Result<uint64_t> BytesToPrepare(const ipc::Embed& request, const Budget& budget) {
  size_t longest = 0;
  for (const std::string& text : request.texts()) longest = std::max(longest, text.size());
  return ForText(longest, budget);
}

}  // namespace hearth
