#include "tools/gateway/completion.h"

#include "tools/gateway/pictures.h"

namespace hearth::gateway {
namespace {

std::string TextOfPart(const Json& part, const char* name, const char* allowed) {
  const std::string type = Required<std::string>(part, "type");
  if (!type.ends_with("text") && type != "refusal")
    throw ApiError::Invalid(name,
                            fmt::format("may only have parts of {}, not of {:.32}", allowed, type));
  return Required<std::string>(part, type == "refusal" ? "refusal" : "text");
}

}  // namespace

client::Request TextRequest::TakeChoice(size_t index) {
  client::Request request = common;
  auto& input = inputs[index / choices_each];
  request.input = (index + 1) % choices_each == 0 ? std::move(input) : input;
  if (request.seed) *request.seed += index % choices_each;
  request.same_prompt = index % choices_each > 0;
  return request;
}

void SetReasoning(bool enabled, const std::string& effort, Json& variables,
                  client::Request& request) {
  for (const char* name : {"enable_thinking", "thinking"}) variables.emplace(name, enabled);
  if (enabled && !effort.empty()) variables.emplace("reasoning_effort", effort);
  if (!enabled) request.reasoning_budget = 0;
}

void ContinueLastAnswer(client::Chat& chat) {
  if (chat.messages.empty()) return;
  const client::Message& last = chat.messages.back();
  if (last.role != "assistant" || !last.tool_calls.empty()) return;
  chat.continue_last = !last.content.empty() || !last.pictures.empty();
  if (!chat.continue_last) chat.messages.pop_back();
}

Json FunctionTool(const Json& tool, const char* schema_key) {
  Json function = {{"name", Required<std::string>(tool, "name")},
                   {"description", Optional<std::string>(tool, "description").value_or("")}};
  if (const Json& schema = Field(tool, schema_key); !schema.is_null())
    function["parameters"] = schema;
  if (Optional<bool>(tool, "strict") == true) function["strict"] = true;
  return {{"type", "function"}, {"function", std::move(function)}};
}

std::string TextOfParts(const Json& content, const char* name) {
  if (content.is_string() || content.is_null())
    return content.is_null() ? "" : content.get<std::string>();
  if (!content.is_array()) throw ApiError::Invalid(name, "must be a string or an array");
  std::string text;
  for (const Json& part : content)
    text += (&part == &content.front() ? "" : "\n") + TextOfPart(part, name, "text");
  return text;
}

void ReadContent(Exchange& exchange, const Json& content, const char* name,
                 client::Message& message) {
  if (!content.is_array()) {
    message.content += TextOfParts(content, name);
    return;
  }
  bool follows_text = false;
  for (const Json& part : content) {
    std::optional<client::Picture> picture = ReadPicturePart(exchange, part);
    if (picture) {
      picture->position = message.content.size();
      message.pictures.push_back(std::move(*picture));
    } else {
      message.content += (follows_text ? "\n" : "") + TextOfPart(part, name, "text and pictures");
    }
    follows_text = !picture;
  }
}

Completion::Completion(Exchange& exchange, TextRequest request)
    : exchange_(exchange), request_(std::move(request)) {
  Start(0);
  exchange.usage.model = request_.common.model;
}

void Completion::Start(size_t choice) {
  stream_ = Unwrap(exchange_.daemon().Start(request_.TakeChoice(choice)));
  event_ = &exchange_.Next(*stream_);
}

void Completion::Read(size_t choice, const std::function<void(const Piece&)>& take) {
  if (choice > 0) Start(choice);
  for (std::string first_call;; event_ = &exchange_.Next(*stream_)) {
    Piece piece;
    piece.Add(*event_);
    if (!request_.common.stream_tool_calls) piece.call_parts = piece.tool_calls;
    for (const hearth_tool_call* part :
         std::span(event_->tool_call_parts, event_->tool_call_part_count))
      piece.call_parts.push_back({part->id, part->name, part->arguments});
    if (first_call.empty() && !piece.call_parts.empty()) first_call = piece.call_parts[0].id;
    for (auto* calls : {&piece.call_parts, &piece.tool_calls})
      std::erase_if(*calls,
                    [&](const auto& call) { return request_.calls_once && call.id != first_call; });
    if (piece.is_last()) {
      piece.stop_string = piece.finish.stop_string;
      const bool has_own_prompt = choice % request_.choices_each == 0;
      exchange_.usage.generated_tokens += piece.finish.generated_tokens;
      exchange_.usage.prompt_tokens += has_own_prompt ? piece.finish.prompt_tokens : 0;
      exchange_.usage.cached_tokens += has_own_prompt ? piece.finish.cached_tokens : 0;
    }
    take(piece);
    if (piece.is_last()) return;
  }
}

Piece Completion::Whole(size_t choice) {
  Piece whole;
  Read(choice, [&](const Piece& piece) {
    whole.text += piece.text;
    whole.reasoning += piece.reasoning;
    std::ranges::copy(piece.tool_calls, std::back_inserter(whole.tool_calls));
    std::ranges::copy(piece.logprobs, std::back_inserter(whole.logprobs));
    whole.finish = piece.finish;
    whole.stop_string = piece.stop_string;
  });
  whole.call_parts = whole.tool_calls;
  return whole;
}

}  // namespace hearth::gateway
