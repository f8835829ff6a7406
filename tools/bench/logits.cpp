#include "tools/bench/logits.h"

#include <algorithm>
#include <iterator>
#include <sstream>

namespace hearth {
namespace {

Status WriteSequence(Decoder& decoder, std::span<const TokenId> tokens, size_t chunk, int streams,
                     std::FILE* out) {
  PagePool pages;
  std::vector<KvSequence> sequences(streams, KvSequence(pages, decoder.layout()));
  for (KvSequence& sequence : sequences) sequence.BeginPrompt(std::ssize(tokens));
  const std::vector<TokenId> reversed(tokens.rbegin(), tokens.rend());
  for (size_t done = 0; done < tokens.size(); done += chunk) {
    const size_t count = std::min(chunk, tokens.size() - done);
    std::vector<StepEntry> entries;
    for (int other = 1; other < streams; ++other) {
      entries.push_back(
          {&sequences[other], std::span(reversed).subspan(done, CeilDiv(count, other))});
    }
    entries.push_back({&sequences[0], tokens.subspan(done, count), static_cast<int>(count)});
    HEARTH_ASSIGN(const auto logits, decoder.Step(entries));
    if (std::fwrite(logits.data(), sizeof(float), logits.size(), out) != logits.size()) {
      return ErrnoFailure("write", "the logits");
    }
  }
  return {};
}

}  // namespace

Status WriteLogits(const BenchSetup& setup, int streams, const Path& tokens_file, std::FILE* out) {
  const int chunk = setup.decoder.step_rows;
  DecoderOptions options = setup.decoder;
  options.logit_rows = chunk;
  options.step_rows = chunk * streams;
  ThreadPool threads(setup.threads);
  HEARTH_ASSIGN(const LoadedModel fresh, LoadedModel::Load(setup));
  HEARTH_ASSIGN(const auto decoder, fresh.CreateDecoder(threads, options));
  HEARTH_ASSIGN(const std::string text, ReadTextFile(tokens_file));
  std::istringstream lines(text);
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    std::istringstream words(line);
    const std::vector<TokenId> tokens(std::istream_iterator<TokenId>{words}, {});
    if (!words.eof()) {
      return Fail(ErrorCode::kBadFile, "line {} of {} is not token ids with spaces between them",
                  number, tokens_file.string());
    }
    HEARTH_TRY(WriteSequence(*decoder, tokens, chunk, streams, out));
  }
  return {};
}

}  // namespace hearth
