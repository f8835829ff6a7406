// The subcommands that give a model text.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>

#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/line_editor.h"
#include "tools/cli/terminal.h"

namespace hearth::cli {
namespace {

// While it lives, Ctrl-C cancels the stream. A second Ctrl-C ends the program as usual.
class CancelOnInterrupt {
 public:
  explicit CancelOnInterrupt(const client::Stream& stream) {
    target_ = stream.get();
    struct sigaction action {};
    action.sa_handler = [](int) { hearth_stream_cancel(target_); };
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(SIGINT, &action, &previous_);
  }
  CancelOnInterrupt(const CancelOnInterrupt&) = delete;
  CancelOnInterrupt& operator=(const CancelOnInterrupt&) = delete;
  ~CancelOnInterrupt() { sigaction(SIGINT, &previous_, nullptr); }

 private:
  static inline std::atomic<hearth_stream*> target_ = nullptr;
  struct sigaction previous_ {};
};

void PrintStats(const hearth_finish& finish) {
  std::fprintf(stderr,
               "[%u tokens, %.1f tokens a second; first after %.0f ms; "
               "%u prompt tokens, %u cached]\n",
               finish.generated_tokens, finish.decode_tokens_per_second, finish.first_token_ms,
               finish.prompt_tokens, finish.cached_tokens);
}

// Runs one request, and streams its text unless the output is JSON.
client::Result<client::Answer> Ask(client::Client& daemon, const Options& options,
                                   client::Request request) {
  request.model = options.model;
  auto stream = daemon.Start(request);
  if (!stream) return stream.error();
  const CancelOnInterrupt interrupt(*stream);
  bool printed = false;
  bool reasoned = false;
  const auto on_text = [&](std::string_view text) {
    if (options.json) return;
    if (std::exchange(reasoned, false)) std::fputs("\n\n", stderr);
    Print(text);
    printed = true;
  };
  auto answer = stream->Collect(on_text, [&](std::string_view text) {
    if (options.json) return;
    std::fputs(Printable(text).c_str(), stderr);
    reasoned = true;
  });
  if (!options.json && answer && !printed && !answer->tokens.empty()) {
    // A model without a tokenizer answers in ids.
    const auto model = daemon.ShowModel(options.model);
    if (model && !(*model)->has_tokenizer) Print(fmt::to_string(fmt::join(answer->tokens, ",")));
  }
  if (!options.json && (answer || printed)) Print("\n");
  if (answer && !options.json && answer->finish.dropped_turns > 0) {
    std::fprintf(stderr, "[dropped the %u oldest turns, of %u tokens]\n",
                 answer->finish.dropped_turns, answer->finish.dropped_tokens);
  }
  if (answer && !options.json && answer->finish.reason == HEARTH_FINISH_DEADLINE)
    std::fputs("[the deadline passed]\n", stderr);
  if (answer && options.stats) PrintStats(answer->finish);
  return answer;
}

// Where the turn after the first `count` begins. Each begins with a user's message.
size_t EndOfTurns(const std::vector<client::Message>& history, size_t count) {
  for (size_t at = 0; at < history.size(); ++at) {
    if (history[at].role == "user" && count-- == 0) return at;
  }
  return history.size();
}

// The system prompt, and all but the first `dropped` turns.
std::vector<client::Message> WithoutTurns(std::vector<client::Message> history, size_t dropped) {
  if (dropped == 0) return history;
  const auto first = std::ranges::find_if(history, [](const client::Message& message) {
    return message.role != "system" && message.role != "developer";
  });
  history.erase(first, history.begin() + static_cast<ptrdiff_t>(EndOfTurns(history, dropped)));
  return history;
}

client::Result<std::vector<client::Message>> OpeningMessages(const Options& options) {
  std::vector<client::Message> messages;
  if (!options.messages_path.empty()) {
    const auto text = ReadText(options.messages_path);
    if (!text) return text.error();
    auto parsed = ParseMessages(*text);
    if (!parsed) {
      return client::Error{parsed.error().code,
                           fmt::format("{}: {}", options.messages_path, parsed.error().message)};
    }
    messages = std::move(*parsed);
  }
  if (options.system_prompt) {
    if (!messages.empty() && messages.front().role == "system") messages.erase(messages.begin());
    messages.insert(messages.begin(), {"system", Plain(*options.system_prompt)});
  }
  return messages;
}

// The next line that is not empty.
client::Result<std::optional<std::string>> ReadTurn(std::optional<LineEditor>& editor) {
  for (;;) {
    auto line = editor ? editor->Read() : ReadLine();
    if (!line || !*line) return line;
    std::optional<std::string>& text = *line;
    DropByteOrderMark(*text);
    if (!text->empty()) return line;
  }
}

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

int Chat(client::Client& daemon, const Options& options) {
  auto opening = OpeningMessages(options);
  if (!opening) return Complain(opening.error().message);
  // So that nobody types a question for a model that is not there.
  if (const auto model = daemon.ShowModel(options.model); !model) {
    return Complain(model.error().message);
  }
  const bool interactive = isatty(STDIN_FILENO) != 0;
  std::optional<LineEditor> editor;
  // Deleting a conversation would not reach a copy of its lines.
  if (interactive) editor.emplace(options.keeps_history && !options.request.conversation);
  std::vector<client::Message>& history = *opening;
  std::vector<client::Answer> turns;
  size_t stored = 0;   // The messages that the daemon has, in a conversation.
  size_t dropped = 0;  // Turns. Without a conversation, the daemon does not remember them.
  for (bool unanswered = !history.empty() && history.back().role == "user";; unanswered = false) {
    if (!unanswered) {
      auto turn = ReadTurn(editor);
      if (!turn) return Complain(turn.error().message);
      std::optional<std::string>& text = *turn;
      if (!text) break;
      history.push_back({"user", std::move(*text)});
    }
    client::Request request = options.request;
    request.input = client::Chat{WithoutTurns({history.begin() + stored, history.end()}, dropped),
                                 options.template_variables};
    auto answer = Ask(daemon, options, request);
    // A person may take longer to type than the daemon stays.
    if (!answer && interactive && answer.error().code == HEARTH_ERROR_UNAVAILABLE &&
        daemon.Reconnect()) {
      answer = Ask(daemon, options, request);
    }
    if (answer) {
      history.push_back(
          {.role = "assistant", .content = answer->text, .reasoning = answer->reasoning});
      // A turn that was cancelled before it began is not stored, and goes with the next.
      const bool began = !answer->tokens.empty() || answer->finish.reason == HEARTH_FINISH_LENGTH;
      if (options.request.conversation && began) stored = history.size();
      if (!options.request.conversation) dropped += answer->finish.dropped_turns;
      turns.push_back(std::move(*answer));
      continue;
    }
    Complain(answer.error().message);
    // A person can try a shorter question; a script should hear of the failure.
    if (!interactive || answer.error().code == HEARTH_ERROR_UNAVAILABLE) return kExitFailure;
    history.pop_back();
  }
  if (turns.empty() && !interactive && !options.messages_path.empty()) {
    return Complain(fmt::format(
        "there is nothing to answer: standard input is empty, and {} does not end with the role "
        "\"user\"",
        options.messages_path));
  }
  if (options.json) Print(ChatJson(turns, history));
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
