// Anthropic's Messages.
#include "tools/gateway/blocks.h"
#include "tools/gateway/routes.h"

namespace hearth::gateway::anthropic {
namespace {

// A user's message has the results of tools too, each of which is a message of a chat.
void ReadTurn(Exchange& exchange, const Json& given, std::vector<client::Message>& messages) {
  client::Message message{Required<std::string>(given, "role"), ""};
  const Json& content = Field(given, "content");
  Json texts = content.is_array() ? Json::array() : content;
  bool has_results = false;
  for (size_t index = 0; content.is_array() && index < content.size(); ++index) {
    const Json& block = content[index];
    const Json& type = Field(block, "type");
    if (type == "thinking") {
      message.reasoning += Required<std::string>(block, "thinking");
    } else if (type == "tool_use") {
      message.tool_calls.push_back({Required<std::string>(block, "id"),
                                    Required<std::string>(block, "name"),
                                    Dump(Field(block, "input"))});
    } else if (type == "tool_result") {
      const char* flag = Optional<bool>(block, "is_error") == true ? "Error: " : "";
      messages.push_back({"tool", flag, {}, Required<std::string>(block, "tool_use_id")});
      ReadContent(exchange, Field(block, "content"), "content", messages.back());
      has_results = true;
    } else if (type != "redacted_thinking") {
      texts.push_back(block);
    }
  }
  ReadContent(exchange, texts, "content", message);
  if (!has_results || !message.content.empty() || !message.pictures.empty())
    messages.push_back(std::move(message));
}

void ReadTools(const Json& body, client::Chat& chat, TextRequest& read) {
  Json tools = Json::array();
  for (const Json& tool : ArrayAt(body, "tools")) {
    if (const auto type = Optional<std::string>(tool, "type"); type && type != "custom")
      throw ApiError::Invalid("tools", fmt::format("may only be custom ones, not {:.32}", *type));
    tools.push_back(FunctionTool(tool, "input_schema"));
  }
  if (!tools.empty()) chat.tools_json = Dump(tools);
  const Json& choice = Field(body, "tool_choice");
  const std::string type = choice.is_null() ? "auto" : Required<std::string>(choice, "type");
  if (type != "auto" && type != "none" && type != "any" && type != "tool")
    throw ApiError::Invalid("tool_choice", "must be auto, none, any or tool");
  if (type != "auto") chat.tool_choice = type == "none" ? HEARTH_TOOLS_NONE : HEARTH_TOOLS_REQUIRED;
  if (type == "tool") chat.required_tool = Required<std::string>(choice, "name");
  read.calls_once = Optional<bool>(choice, "disable_parallel_tool_use") == true;
}

TextRequest ReadRequest(Exchange& exchange, const Json& body) {
  RefuseUnsupported(body, {"container", "mcp_servers"});
  TextRequest read{{Required<std::string>(body, "model")}};
  client::Request& request = read.common;
  request.temperature = Optional<float>(body, "temperature");
  request.top_p = Optional<float>(body, "top_p");
  request.top_k = Optional<int32_t>(body, "top_k");
  for (const Json& stop : ArrayAt(body, "stop_sequences")) {
    if (!stop.is_string()) throw ApiError::Invalid("stop_sequences", "must be strings");
    request.stop.push_back(stop);
  }
  request.priority = exchange.Priority(body);
  request.stream_tool_calls = Optional<bool>(body, "stream").value_or(false);
  const Json& output = Field(body, "output_config");
  const Json& format = output.contains("format") ? output["format"] : Field(body, "output_format");
  if (!format.is_null()) {
    if (Field(format, "schema").is_null()) throw ApiError::Invalid("format", "must have a schema");
    request.json_schema = Dump(format["schema"]);
  }
  client::Chat chat;
  if (const std::string system = TextOfParts(Field(body, "system"), "system"); !system.empty())
    chat.messages.push_back({"system", system});
  if (ArrayAt(body, "messages").empty())
    throw ApiError::Invalid("messages", "must have at least one");
  for (const Json& message : body["messages"]) ReadTurn(exchange, message, chat.messages);
  ContinueLastAnswer(chat);
  ReadTools(body, chat, read);
  const Json& thinking = Field(body, "thinking");
  Json variables;
  request.reasoning_budget = Optional<int32_t>(thinking, "budget_tokens");
  // Clients that did not ask for thinking expect the first block to be the answer.
  SetReasoning(!thinking.is_null() && Field(thinking, "type") != "disabled",
               Optional<std::string>(output, "effort").value_or(""), variables, request);
  chat.template_variables_json = Dump(variables);
  read.inputs.emplace_back(std::move(chat));
  return read;
}

class MessageWriter final : public BlockWriter {
 public:
  MessageWriter(Exchange& exchange, const client::Request& request)
      : BlockWriter(/*drops_reasoning=*/request.reasoning_budget == 0),
        exchange_(exchange),
        streams_(request.stream_tool_calls) {
    message_ = {{"id", NewId("msg_")},      {"type", "message"},
                {"role", "assistant"},      {"model", request.model},
                {"content", Json::array()}, {"stop_reason", nullptr},
                {"stop_sequence", nullptr}, {"usage", {{"input_tokens", 0}, {"output_tokens", 0}}}};
  }

  void Run(Completion& completion) {
    Send("message_start", {{"message", message_}});
    const Piece last = Write(completion);
    const bool has_stopped = last.finish.reason == HEARTH_FINISH_STOP && !last.stop_string.empty();
    const Json ending = {
        {"stop_reason", has_stopped                                      ? "stop_sequence"
                        : last.finish.reason == HEARTH_FINISH_STOP       ? "end_turn"
                        : last.finish.reason == HEARTH_FINISH_TOOL_CALLS ? "tool_use"
                                                                         : "max_tokens"},
        {"stop_sequence", has_stopped ? Json(last.stop_string) : Json()}};
    const Usage& usage = exchange_.usage;
    message_.update(ending);
    // In this protocol, the input tokens leave out those that were cached.
    message_["usage"] = {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
                         {"cache_read_input_tokens", usage.cached_tokens},
                         {"output_tokens", usage.generated_tokens}};
    Send("message_delta", {{"delta", ending}, {"usage", message_["usage"]}});
    Send("message_stop", Json::object());
    if (!streams_) exchange_.Reply(message_);
  }

 private:
  void Send(std::string_view type, Json event) {
    event["type"] = type;
    if (streams_) exchange_.SendEvent(Dump(event), type);
  }

  static Json ContentOf(const Block& block) {
    if (block.kind == Block::kText) return {{"type", "text"}, {"text", block.text}};
    if (block.kind == Block::kReasoning)
      return {{"type", "thinking"}, {"thinking", block.text}, {"signature", ""}};
    return {{"type", "tool_use"},
            {"id", block.call_id},
            {"name", block.name},
            {"input", ParseJson(block.text, "").value_or(Json::object())}};
  }

  void Open(const Block& block) override {
    Send("content_block_start", {{"index", block.index}, {"content_block", ContentOf(block)}});
  }

  void Grow(const Block& block, const std::string& more) override {
    constexpr std::pair<const char*, const char*> kDeltas[] = {
        {"thinking_delta", "thinking"},
        {"text_delta", "text"},
        {"input_json_delta", "partial_json"}};
    const auto [type, key] = kDeltas[block.kind];
    Send("content_block_delta", {{"index", block.index}, {"delta", {{"type", type}, {key, more}}}});
  }

  void Close(const Block& block) override {
    message_["content"].push_back(ContentOf(block));
    Send("content_block_stop", {{"index", block.index}});
  }

  Exchange& exchange_;
  const bool streams_;
  Json message_;
};

Json Describe(const hearth_model_info& model) {
  return {{"type", "model"},
          {"id", model.name},
          {"display_name", model.name},
          {"lifecycle", "active"},
          {"created_at", Timestamp(model.added_unix_seconds)},
          {"max_input_tokens", model.context_length}};
}

}  // namespace

void SendError(Exchange& exchange, const ApiError& error) {
  static const std::map<int, const char*> kTypes = {
      {401, "authentication_error"}, {403, "permission_error"}, {404, "not_found_error"},
      {413, "request_too_large"},    {429, "rate_limit_error"}, {500, "api_error"},
      {503, "overloaded_error"}};
  const char* type =
      kTypes.contains(error.status) ? kTypes.at(error.status) : "invalid_request_error";
  const std::string body =
      Dump({{"type", "error"}, {"error", {{"type", type}, {"message", error.what()}}}});
  if (exchange.response().status() != 0) return exchange.SendEvent(body, "error");
  exchange.response().Send(error.status, "application/json", body);
}

void Messages(Exchange& exchange) {
  const Json body = exchange.JsonBody();
  TextRequest request = ReadRequest(exchange, body);
  request.common.max_tokens = Required<int32_t>(body, "max_tokens");
  Completion completion(exchange, std::move(request));
  MessageWriter(exchange, completion.request().common).Run(completion);
}

void CountTokens(Exchange& exchange) {
  TextRequest request = ReadRequest(exchange, exchange.JsonBody());
  exchange.Reply({{"input_tokens", Unwrap(exchange.daemon().CountTokens(request.TakeChoice(0)))}});
}

void ListModels(Exchange& exchange) {
  Json data = Json::array();
  for (const auto* model : Unwrap(exchange.daemon().ListModels())) data.push_back(Describe(*model));
  exchange.Reply({{"data", data},
                  {"has_more", false},
                  {"first_id", data.empty() ? Json() : data.front()["id"]},
                  {"last_id", data.empty() ? Json() : data.back()["id"]}});
}

void ShowModel(Exchange& exchange) {
  exchange.Reply(Describe(
      *Unwrap(exchange.daemon().ShowModel(exchange.request().path.substr(kModelPath.size())))));
}

}  // namespace hearth::gateway::anthropic
