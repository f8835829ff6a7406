// `hearth generate`, `embed` and `tokenize`.
#include <fmt/format.h>

#include "tools/cli/ask.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/terminal.h"

namespace hearth::cli {
namespace {

// The next texts to embed, so that an input may have any length. None at its end.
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

}  // namespace

int Generate(client::Client& daemon, const Options& options) {
  client::Request request = options.request;
  if (auto* prompt = std::get_if<std::string>(&request.input)) *prompt = Plain(*prompt);
  const auto answer = Ask(daemon, options, std::move(request));
  if (!answer) return Complain(answer.error().message);
  if (options.json) Print(AnswerJson(*answer));
  return kExitSuccess;
}

int Embed(client::Client& daemon, const Options& options) {
  client::Answer all;
  size_t count = 0;
  for (bool first = true; first || !options.whole; first = false) {
    const auto texts = ReadTexts(options.whole);
    if (!texts) return Complain(texts.error().message);
    if (texts->empty() && !first) break;
    const auto answer = daemon.Embed(
        {options.model, {texts->begin(), texts->end()}, HEARTH_PRIORITY_NORMAL, options.truncates});
    if (!answer) return Complain(answer.error().message);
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
  }
  if (options.json) Print(EmbeddingsJson(all));
  return kExitSuccess;
}

int Tokenize(client::Client& daemon, const Options& options) {
  const auto text = ReadText(stdin, "standard input");
  if (!text) return Complain(text.error().message);
  const auto tokens = daemon.Tokenize(options.model, PlainLines(*text));
  if (!tokens) return Complain(tokens.error().message);
  Print(options.json ? TokensJson(*tokens) : fmt::format("{}\n", fmt::join(*tokens, ",")));
  return kExitSuccess;
}

}  // namespace hearth::cli
