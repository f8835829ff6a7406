// OpenAI's routes for completions and chat completions.
#include "tools/gateway/openai/fields.h"
#include "tools/gateway/routes.h"

namespace hearth::gateway::openai {
namespace {

constexpr int kMaxChoices = 128;

// OpenAI's, for a completion. A model without a chat template seldom ends by itself.
constexpr int kDefaultCompletionTokens = 16;

client::Message ReadMessage(Exchange& exchange, const Json& given) {
  RefuseUnsupported(given, {"audio", "function_call"});
  client::Message message{Required<std::string>(given, "role")};
  ReadContent(exchange, Field(given, "content"), "content", message);
  if (const std::string refusal = Optional<std::string>(given, "refusal").value_or("");
      !refusal.empty())
    message.content += (message.content.empty() ? "" : "\n") + refusal;
  // DeepSeek's name for it, and that of vLLM and OpenRouter.
  for (const char* key : {"reasoning_content", "reasoning"}) {
    if (message.reasoning.empty())
      message.reasoning = Optional<std::string>(given, key).value_or("");
  }
  message.tool_call_id = Optional<std::string>(given, "tool_call_id").value_or("");
  for (const Json& call : ArrayAt(given, "tool_calls")) {
    const Json& function = Field(call, "function");
    message.tool_calls.push_back({Required<std::string>(call, "id"),
                                  Required<std::string>(function, "name"),
                                  Required<std::string>(function, "arguments")});
  }
  return message;
}

bool IsTokens(const Json& prompt) {
  return prompt.is_array() && !prompt.empty() &&
         std::all_of(prompt.begin(), prompt.end(),
                     [](const Json& id) { return id.is_number_unsigned() && id <= INT32_MAX; });
}

TextRequest ReadChoices(Exchange& exchange, const Json& body) {
  TextRequest read = ReadCommon(exchange, body);
  const Json& format = Field(body, "response_format");
  ReadFormat(format, Field(format, "json_schema"), read.common);
  read.choices_each = Optional<int>(body, "n").value_or(1);
  if (read.choices_each < 1 || read.choices_each > kMaxChoices)
    throw ApiError::Invalid("n", fmt::format("must be from 1 to {}", kMaxChoices));
  // A greedy model would give the same choice each time, so OpenAI's default applies.
  if (read.choices_each > 1 && !read.common.temperature &&
      Unwrap(exchange.daemon().ShowModel(read.common.model))->temperature == 0)
    read.common.temperature = 1;
  return read;
}

Json ReasonOf(const hearth_finish& finish) {
  if (finish.reason == hearth_finish_reason{}) return nullptr;
  if (finish.reason == HEARTH_FINISH_TOOL_CALLS) return "tool_calls";
  return finish.reason == HEARTH_FINISH_STOP ? "stop" : "length";
}

Json ChatLogprobs(const std::vector<client::Logprob>& logprobs, bool with_top) {
  Json list = Json::array();
  for (const auto& [token, text, logprob, top] : logprobs) {
    list.push_back({{"token", text},
                    {"logprob", logprob},
                    {"bytes", std::vector<uint8_t>(text.begin(), text.end())}});
    if (with_top) list.back()["top_logprobs"] = ChatLogprobs(top, false);
  }
  return list;
}

// Turns a whole answer, or each piece of one, into a choice.
class ChoiceWriter {
 public:
  ChoiceWriter(const TextRequest& request, bool is_chat, size_t index)
      : request_(request), is_chat_(is_chat), index_(index) {}

  Json Write(const Piece& part) {
    Json choice = {{"index", index_}};
    if (is_chat_) {
      choice[request_.common.stream_tool_calls ? "delta" : "message"] = Message(part);
    } else {
      choice["text"] = part.text;
    }
    choice["logprobs"] = request_.common.top_logprobs ? Logprobs(part.logprobs) : Json();
    choice["finish_reason"] = ReasonOf(part.finish);
    return choice;
  }

 private:
  Json Message(const Piece& part) {
    Json message = Json::object();
    if (!std::exchange(begun_, true)) message = {{"role", "assistant"}, {"content", nullptr}};
    if (!part.text.empty() || (!message.empty() && part.call_parts.empty()))
      message["content"] = part.text;
    if (!part.reasoning.empty()) message["reasoning_content"] = part.reasoning;
    for (const auto& [id, name, arguments] : part.call_parts) {
      Json call = {{"function", {{"arguments", arguments}}}};
      if (std::exchange(call_id_, id) != id) {
        ++call_index_;
        call = {{"id", id},
                {"type", "function"},
                {"function", {{"name", name}, {"arguments", arguments}}}};
      }
      if (request_.common.stream_tool_calls) call["index"] = call_index_;
      message["tool_calls"].push_back(std::move(call));
    }
    return message;
  }

  Json Logprobs(const std::vector<client::Logprob>& logprobs) {
    if (is_chat_) return {{"content", ChatLogprobs(logprobs, true)}};
    Json tokens = Json::array(), own = Json::array(), others = Json::array(),
         offsets = Json::array();
    for (const auto& [token, text, logprob, top] : logprobs) {
      tokens.push_back(text);
      own.push_back(logprob);
      offsets.push_back(offset_);
      offset_ += std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
      Json& likeliest = others.emplace_back(Json::object());
      for (const client::Logprob& other : top) likeliest.emplace(other.text, other.logprob);
      likeliest.emplace(text, logprob);
    }
    return {{"tokens", tokens},
            {"token_logprobs", own},
            {"top_logprobs", others},
            {"text_offset", offsets}};
  }

  const TextRequest& request_;
  bool is_chat_;
  size_t index_;
  bool begun_ = false;
  int call_index_ = -1;
  std::string call_id_;
  int64_t offset_ = 0;
};

void Complete(Exchange& exchange, const Json& body, TextRequest request, bool is_chat) {
  const bool streams = request.common.stream_tool_calls;
  const bool streams_usage = Optional<bool>(Field(body, "stream_options"), "include_usage") == true;
  const char* chat_kind = streams ? "chat.completion.chunk" : "chat.completion";
  Json reply = {{"id", NewId(is_chat ? "chatcmpl-" : "cmpl-")},
                {"object", is_chat ? chat_kind : "text_completion"},
                {"created", std::time(nullptr)},
                {"model", request.common.model},
                {"choices", Json::array()}};
  if (streams_usage) reply["usage"] = nullptr;
  Completion completion(exchange, std::move(request));
  for (size_t index = 0; index < completion.request().choices(); ++index) {
    ChoiceWriter writer(completion.request(), is_chat, index);
    if (!streams) {
      reply["choices"].push_back(writer.Write(completion.Whole(index)));
      continue;
    }
    completion.Read(index, [&](const Piece& piece) {
      Json chunk = reply;
      chunk["choices"].push_back(writer.Write(piece));
      exchange.SendEvent(Dump(chunk));
    });
  }
  const Usage& usage = exchange.usage;
  reply["usage"] = {{"prompt_tokens", usage.prompt_tokens},
                    {"completion_tokens", usage.generated_tokens},
                    {"total_tokens", usage.prompt_tokens + usage.generated_tokens},
                    {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}}};
  if (!streams) return exchange.Reply(reply);
  if (streams_usage) exchange.SendEvent(Dump(reply));
  exchange.SendEvent("[DONE]");
}

}  // namespace

void ChatCompletions(Exchange& exchange) {
  const Json body = exchange.JsonBody();
  RefuseUnsupported(body, {"audio", "chat_template", "documents", "echo", "function_call",
                           "functions", "web_search_options"});
  RefuseUnsupported(body, {"modalities"}, Json::array({"text"}));
  RefuseUnsupported(body, {"verbosity"}, "medium");
  TextRequest read = ReadChoices(exchange, body);
  client::Chat chat;
  for (const Json& message : ArrayAt(body, "messages"))
    chat.messages.push_back(ReadMessage(exchange, message));
  if (chat.messages.empty()) throw ApiError::Invalid("messages", "must have at least one");
  ReadTools(body, ArrayAt(body, "tools"), chat, read);
  ReadVariables(body, chat, read.common);
  chat.continue_last = Optional<bool>(body, "continue_final_message") == true;
  if (Optional<bool>(body, "add_generation_prompt") == chat.continue_last)
    throw ApiError::Invalid("add_generation_prompt",
                            "must be the opposite of continue_final_message");
  const int32_t top = Optional<int32_t>(body, "top_logprobs").value_or(0);
  if (Optional<bool>(body, "logprobs") == true) read.common.top_logprobs = top;
  if (top != 0 && !read.common.top_logprobs)
    throw ApiError::Invalid("top_logprobs", "needs logprobs to be true");
  read.inputs.emplace_back(std::move(chat));
  Complete(exchange, body, std::move(read), /*is_chat=*/true);
}

void Completions(Exchange& exchange) {
  const Json body = exchange.JsonBody();
  RefuseUnsupported(body, {"echo", "suffix"});
  TextRequest read = ReadChoices(exchange, body);
  if (Optional<int>(body, "best_of").value_or(1) > read.choices_each)
    RefuseUnsupported(body, {"best_of"});
  read.common.max_tokens = read.common.max_tokens.value_or(kDefaultCompletionTokens);
  read.common.top_logprobs = Optional<int32_t>(body, "logprobs");
  const Json& given = Field(body, "prompt");
  for (const Json& prompt :
       given.is_array() && !given.empty() && !IsTokens(given) ? given : Json::array({given})) {
    if (prompt.is_string()) {
      read.inputs.emplace_back(prompt.get<std::string>());
    } else if (IsTokens(prompt)) {
      read.inputs.emplace_back(prompt.get<client::Tokens>());
    } else {
      throw ApiError::Invalid("prompt", "must be a string, token ids, or an array of either");
    }
  }
  if (read.choices() > kMaxChoices)
    throw ApiError::Invalid("prompt",
                            fmt::format("and n may ask for at most {} choices", kMaxChoices));
  Complete(exchange, body, std::move(read), /*is_chat=*/false);
}

}  // namespace hearth::gateway::openai
