#include "daemon/scheduler/jobs/reply.h"

#include <random>

#include "engine/text/tokenizer.h"

namespace hearth {
namespace {

// Mistral's templates take only nine letters or digits.
std::string NewCallId() {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz0123456789";
  std::random_device random;
  std::string id(9, ' ');
  for (char& letter : id) letter = kLetters[random() % kLetters.size()];
  return id;
}

}  // namespace

void Reply::Describe(TokenId token, float logprob, ipc::Logprob& out) const {
  out.set_token(token);
  out.set_logprob(logprob);
  if (tokenizer_ != nullptr) out.set_text(std::string(tokenizer_->TokenBytes(token)));
}

std::optional<ipc::Output> Reply::Add(GenerationOutput output, bool last) {
  AnswerParts parts{std::move(output.text)};
  if (form_) parts = form_->parser.Push(std::exchange(form_->lead, "") + parts.text, last);
  ipc::Output out;
  out.mutable_tokens()->Assign(output.tokens.begin(), output.tokens.end());
  if (!parts.reasoning.empty()) {
    *message_.mutable_reasoning() += parts.reasoning;
    out.set_reasoning(std::move(parts.reasoning));
  }
  for (const ToolCall& call : parts.calls) {
    ipc::ToolCall& added = *out.add_tool_calls();
    added.set_id(NewCallId());
    added.set_name(call.name);
    added.set_arguments_json(call.arguments);
    *message_.add_tool_calls() = added;
  }
  for (const TokenLogprob& each : output.logprobs) {
    ipc::Logprob& added = *out.add_logprobs();
    Describe(each.token, each.logprob, added);
    for (const auto& [token, logprob] : each.top) Describe(token, logprob, *added.add_top());
  }
  if (out.ByteSizeLong() == 0 && parts.text.empty()) return std::nullopt;
  *message_.mutable_content() += parts.text;
  out.set_text(std::move(parts.text));
  return out;
}

}  // namespace hearth
