// `hearth embed` and `hearth rerank`.
#include <fmt/format.h>

#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/terminal.h"

namespace hearth::cli {
namespace {

// The next texts, so that an input may have any length. None at its end.
client::Result<std::vector<std::string>> ReadTexts(bool whole) {
  // Well within what one request takes.
  constexpr size_t kRequestTexts = 256, kRequestBytes = 256 << 10;
  std::vector<std::string> texts;
  if (whole) {
    const auto text = ReadText(stdin, "standard input");
    if (!text) return text.error();
    texts.push_back(PlainLines(*text));
    return texts;
  }
  for (size_t bytes = 0; texts.size() < kRequestTexts && bytes < kRequestBytes;) {
    const auto line = ReadLine();
    if (!line) return line.error();
    const std::optional<std::string>& text = *line;
    if (!text) break;
    bytes += texts.emplace_back(PlainLines(*text)).size();
  }
  return texts;
}

// Asks about standard input a batch at a time. Prints a line for each text, or one JSON value for
// all.
int AnswerEachText(
    const Options& options,
    const std::function<client::Result<client::Answer>(const std::vector<std::string>&)>& ask,
    std::string (*to_json)(const client::Answer&)) {
  client::Answer all;
  size_t count = 0;
  for (bool first = true; first || !options.whole; first = false) {
    const auto texts = ReadTexts(options.whole);
    if (!texts) return Complain(texts.error().message);
    if (texts->empty() && !first) break;
    const auto answer = ask(*texts);
    if (!answer) return Complain(answer.error().message);
    if (answer->finish.reason == HEARTH_FINISH_CANCELLED)
      return Complain("the daemon ended the request early");
    all.finish.prompt_tokens += answer->finish.prompt_tokens;
    all.finish.dropped_tokens += answer->finish.dropped_tokens;
    for (const uint32_t cut : answer->dropped_tokens) {
      ++count;
      if (options.json) all.dropped_tokens.push_back(cut);
      if (!options.json && cut > 0)
        std::fprintf(stderr, "[cut %u tokens from text %zu, which is too long]\n", cut, count);
    }
    for (const std::vector<float>& values : answer->embeddings) {
      options.json ? all.embeddings.push_back(values)
                   : Print(fmt::format("{}\n", fmt::join(values, " ")));
    }
    for (size_t at = 0; at < answer->scores.size(); ++at) {
      options.json ? all.scores.push_back(answer->scores[at])
                   : Print(fmt::format("{}\t{}\n", answer->scores[at], texts->at(at)));
    }
  }
  if (options.json) Print(to_json(all));
  return kExitSuccess;
}

}  // namespace

int Embed(client::Client& daemon, const Options& options) {
  const auto ask = [&](const std::vector<std::string>& texts) {
    return daemon.Embed(
        {options.model, texts, options.request.priority, options.truncates, options.prompt_name});
  };
  return AnswerEachText(options, ask, EmbeddingsJson);
}

int Rerank(client::Client& daemon, const Options& options) {
  const auto ask = [&](const std::vector<std::string>& texts) {
    return daemon.Rerank(
        {options.model, Plain(options.query), texts, options.request.priority, options.truncates});
  };
  return AnswerEachText(options, ask, ScoresJson);
}

}  // namespace hearth::cli
