// OpenAI's Responses. Nothing is stored, so each request has its whole history.
#include "tools/gateway/blocks.h"
#include "tools/gateway/openai/fields.h"
#include "tools/gateway/routes.h"

namespace hearth::gateway::openai {
namespace {

// An assistant's reasoning, text and calls are items of their own, and one message of a chat.
void ReadItem(Exchange& exchange, const Json& item, std::vector<client::Message>& messages) {
  const auto assistant = [&](bool follows_text) -> client::Message& {
    if (messages.empty() || messages.back().role != "assistant" ||
        (!follows_text && !messages.back().content.empty()))
      messages.push_back({"assistant", ""});
    return messages.back();
  };
  const std::string type = Optional<std::string>(item, "type").value_or("message");
  if (type == "message") {
    const std::string role = Required<std::string>(item, "role");
    ReadContent(
        exchange, Field(item, "content"), "content",
        role == "assistant" ? assistant(false) : messages.emplace_back(client::Message{role}));
  } else if (type == "reasoning") {
    const char* key = Field(item, "content").empty() ? "summary" : "content";
    assistant(false).reasoning += TextOfParts(Field(item, key), key);
  } else if (type == "function_call") {
    assistant(true).tool_calls.push_back({Required<std::string>(item, "call_id"),
                                          Required<std::string>(item, "name"),
                                          Required<std::string>(item, "arguments")});
  } else if (type == "function_call_output") {
    messages.push_back({"tool", "", {}, Required<std::string>(item, "call_id")});
    ReadContent(exchange, Field(item, "output"), "output", messages.back());
  } else {
    throw ApiError::Invalid(
        "input", fmt::format("has an item of the type {:.32}, which is not implemented", type));
  }
}

TextRequest ReadResponseRequest(Exchange& exchange, const Json& body) {
  for (const char* key : {"previous_response_id", "conversation"}) {
    if (!Field(body, key).is_null())
      throw ApiError::Invalid(
          key, "is not implemented, since no response is stored; send the whole history as input");
  }
  RefuseUnsupported(body, {"background", "context_management", "prompt"});
  RefuseUnsupported(body, {"top_logprobs"}, 0);
  for (const Json& extra : ArrayAt(body, "include")) {
    if (extra == "message.output_text.logprobs")
      throw ApiError::Invalid("include", "cannot have logprobs; a chat completion gives those");
  }
  RefuseUnsupported(Field(body, "text"), {"verbosity"}, "medium");
  TextRequest read = ReadCommon(exchange, body);
  const Json& format = Field(Field(body, "text"), "format");
  ReadFormat(format, format, read.common);
  read.common.drop_oldest_turns = Optional<std::string>(body, "truncation") == "auto";
  client::Chat chat;
  if (const auto instructions = Optional<std::string>(body, "instructions");
      instructions && !instructions->empty())
    chat.messages.push_back({"system", *instructions});
  if (Field(body, "input").is_string()) {
    chat.messages.push_back({"user", body["input"]});
  } else {
    for (const Json& item : ArrayAt(body, "input")) ReadItem(exchange, item, chat.messages);
  }
  Json tools = Json::array();
  for (const Json& tool : ArrayAt(body, "tools")) {
    if (Field(tool, "type") != "function")
      throw ApiError::Invalid(
          "tools", fmt::format("may only be functions, not {:.32}", Dump(Field(tool, "type"))));
    tools.push_back(FunctionTool(tool, "parameters"));
  }
  ReadTools(body, std::move(tools), chat, read);
  ReadVariables(body, chat, read.common);
  read.inputs.emplace_back(std::move(chat));
  return read;
}

class ResponseWriter final : public BlockWriter {
 public:
  ResponseWriter(Exchange& exchange, const Json& body, bool streams)
      : exchange_(exchange), streams_(streams) {
    response_ = {{"id", NewId("resp_")},
                 {"object", "response"},
                 {"created_at", std::time(nullptr)},
                 {"status", "in_progress"},
                 {"output", Json::array()},
                 {"error", nullptr},
                 {"incomplete_details", nullptr},
                 {"parallel_tool_calls", true},
                 {"tool_choice", "auto"},
                 {"tools", Json::array()},
                 {"store", false}};
    for (const char* key :
         {"model", "instructions", "max_output_tokens", "metadata", "parallel_tool_calls",
          "temperature", "text", "tool_choice", "tools", "top_p"}) {
      if (!Field(body, key).is_null()) response_[key] = body[key];
    }
  }

  void Run(Completion& completion) {
    Send("created", {{"response", response_}});
    Send("in_progress", {{"response", response_}});
    Write(completion);
    const char* status = is_cut() ? "incomplete" : "completed";
    response_["status"] = status;
    if (is_cut()) response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
    const Usage& usage = exchange_.usage;
    response_["usage"] = {{"input_tokens", usage.prompt_tokens},
                          {"input_tokens_details",
                           {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
                          {"output_tokens", usage.generated_tokens},
                          {"output_tokens_details", {{"reasoning_tokens", reasoning_tokens()}}},
                          {"total_tokens", usage.prompt_tokens + usage.generated_tokens}};
    Send(status, {{"response", response_}});
    if (!streams_) exchange_.Reply(response_);
  }

 private:
  void Send(std::string_view kind, Json event) {
    if (!streams_) return;
    const std::string type = fmt::format("response.{}", kind);
    event["type"] = type;
    event["sequence_number"] = sequence_++;
    exchange_.SendEvent(Dump(event), type);
  }

  // An event within the open item.
  void Send(const Block& block, std::string_view kind, Json event) {
    event["item_id"] = item_id_;
    event["output_index"] = block.index;
    if (block.kind != Block::kCall) event["content_index"] = 0;
    if (kind.starts_with("output_text")) event["logprobs"] = Json::array();
    Send(kind, std::move(event));
  }

  static std::string StreamOf(const Block& block) {
    return block.kind == Block::kCall   ? "function_call_arguments"
           : block.kind == Block::kText ? "output_text"
                                        : "reasoning_text";
  }

  static Json PartOf(const Block& block) {
    Json part = {{"type", StreamOf(block)}, {"text", block.text}};
    if (block.kind == Block::kText) part["annotations"] = Json::array();
    return part;
  }

  Json ItemOf(const Block& block, bool is_done) const {
    Json item = {{"id", item_id_},
                 {"status", !is_done   ? "in_progress"
                            : is_cut() ? "incomplete"
                                       : "completed"}};
    const Json content = is_done ? Json::array({PartOf(block)}) : Json::array();
    if (block.kind == Block::kCall) {
      item.update({{"type", "function_call"},
                   {"call_id", block.call_id},
                   {"name", block.name},
                   {"arguments", block.text}});
    } else if (block.kind == Block::kText) {
      item.update({{"type", "message"}, {"role", "assistant"}, {"content", content}});
    } else {
      item.update({{"type", "reasoning"}, {"summary", Json::array()}, {"content", content}});
    }
    return item;
  }

  void Open(const Block& block) override {
    item_id_ = NewId(block.kind == Block::kCall   ? "fc_"
                     : block.kind == Block::kText ? "msg_"
                                                  : "rs_");
    Send("output_item.added", {{"output_index", block.index}, {"item", ItemOf(block, false)}});
    if (block.kind != Block::kCall) Send(block, "content_part.added", {{"part", PartOf(block)}});
  }

  void Grow(const Block& block, const std::string& more) override {
    Send(block, StreamOf(block) + ".delta", {{"delta", more}});
  }

  void Close(const Block& block) override {
    if (block.kind == Block::kCall) {
      Send(block, StreamOf(block) + ".done", {{"name", block.name}, {"arguments", block.text}});
    } else {
      Send(block, StreamOf(block) + ".done", {{"text", block.text}});
      Send(block, "content_part.done", {{"part", PartOf(block)}});
    }
    const Json& item = response_["output"].emplace_back(ItemOf(block, true));
    Send("output_item.done", {{"output_index", block.index}, {"item", item}});
  }

  Exchange& exchange_;
  const bool streams_;
  Json response_;
  std::string item_id_;
  int sequence_ = 0;
};

}  // namespace

void Responses(Exchange& exchange) {
  const Json body = exchange.JsonBody();
  Completion completion(exchange, ReadResponseRequest(exchange, body));
  ResponseWriter(exchange, body, completion.request().common.stream_tool_calls).Run(completion);
}

void CountInputTokens(Exchange& exchange) {
  TextRequest request = ReadResponseRequest(exchange, exchange.JsonBody());
  exchange.Reply({{"object", "response.input_tokens"},
                  {"input_tokens", Unwrap(exchange.daemon().CountTokens(request.TakeChoice(0)))}});
}

}  // namespace hearth::gateway::openai
