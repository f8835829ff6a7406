#include "tools/cli/ask.h"

#include <fmt/format.h>

#include <atomic>
#include <csignal>
#include <utility>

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

}  // namespace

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

}  // namespace hearth::cli
