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

std::optional<ipc::Output> Reply::Add(GenerationOutput output) {
  ipc::Output out;
  out.mutable_tokens()->Assign(output.tokens.begin(), output.tokens.end());
  if (!output.reasoning.empty()) {
    *message_.mutable_reasoning() += output.reasoning;
    out.set_reasoning(std::move(output.reasoning));
  }
  for (const AnswerParts::CallPart& part : output.calls) {
    if (part.is_first) {
      open_call_.set_id(NewCallId());
      open_call_.set_name(part.name);
      open_call_.clear_arguments_json();
    }
    *open_call_.mutable_arguments_json() += part.arguments;
    if (streams_calls_) {
      ipc::ToolCall& sent = *out.add_tool_call_parts();
      sent.set_id(open_call_.id());
      sent.set_name(part.name);
      sent.set_arguments_json(part.arguments);
    }
    if (part.is_last) *out.add_tool_calls() = *message_.add_tool_calls() = open_call_;
  }
  for (const TokenLogprob& each : output.logprobs) {
    ipc::Logprob& added = *out.add_logprobs();
    Describe(each.token, each.logprob, added);
    for (const auto& [token, logprob] : each.top) Describe(token, logprob, *added.add_top());
  }
  if (out.ByteSizeLong() == 0 && output.text.empty()) return std::nullopt;
  *message_.mutable_content() += output.text;
  out.set_text(std::move(output.text));
  return out;
}

}  // namespace hearth
