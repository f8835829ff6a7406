// `hearth generate` and `hearth tokenize`.
#include <fmt/format.h>

#include "tools/cli/ask.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/terminal.h"

namespace hearth::cli {

int Generate(client::Client& daemon, const Options& options) {
  client::Request request = options.request;
  if (auto* prompt = std::get_if<std::string>(&request.input)) *prompt = Plain(*prompt);
  const auto answer = Ask(daemon, options, std::move(request));
  if (!answer) return Complain(answer.error().message);
  if (options.json) Print(AnswerJson(*answer));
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
