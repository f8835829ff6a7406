// Ollama's routes for chats and for generating.
#include <deque>

#include "tools/gateway/completion.h"
#include "tools/gateway/pictures.h"
#include "tools/gateway/routes.h"

namespace hearth::gateway::ollama {
namespace {

constexpr std::string_view kKnownOptions[] = {
    "frequency_penalty", "min_p", "num_predict", "presence_penalty", "repeat_penalty", "seed",
    "stop", "temperature", "top_k", "top_p",
    // These are about Ollama's own use of memory and cores, or about what is refused.
    "f16_kv", "low_vram", "main_gpu", "mirostat_eta", "mirostat_tau", "num_batch", "num_ctx",
    "num_gpu", "num_keep", "num_thread", "numa", "use_mlock", "use_mmap"};

void ReadOptions(const Json& options, client::Request& request) {
  if (!options.is_null() && !options.is_object())
    throw ApiError::Invalid("options", "must be an object");
  request.repetition_penalty = Optional<float>(options, "repeat_penalty");
  for (const auto& [key, value] : options.items()) {
    if (std::ranges::count(kKnownOptions, key) != 0) continue;
    if (key != "repeat_last_n") {
      RefuseUnsupported(options, {key.c_str()}, key == "mirostat" ? 0 : 1);
    } else if (value == 0) {
      request.repetition_penalty = 1;
    } else if (!value.is_null() && value != -1 && request.repetition_penalty.value_or(1) != 1) {
      throw ApiError::Invalid(key, "may only be -1 or 0: the penalty covers the whole context");
    }
  }
  request.temperature = Optional<float>(options, "temperature");
  request.top_k = Optional<int32_t>(options, "top_k");
  if (request.top_k == -1) request.top_k = 0;
  request.top_p = Optional<float>(options, "top_p");
  request.min_p = Optional<float>(options, "min_p");
  request.presence_penalty = Optional<float>(options, "presence_penalty").value_or(0);
  request.frequency_penalty = Optional<float>(options, "frequency_penalty").value_or(0);
  // A negative number stands for a random seed, or for no limit.
  if (const int64_t seed = Optional<int64_t>(options, "seed").value_or(-1); seed >= 0)
    request.seed = seed;
  request.max_tokens = Optional<int32_t>(options, "num_predict");
  if (request.max_tokens.value_or(0) < 0) request.max_tokens = INT32_MAX;
  for (const Json& stop : Field(options, "stop")) {
    if (!stop.is_string()) throw ApiError::Invalid("stop", "must be strings");
    request.stop.push_back(stop);
  }
}

TextRequest ReadSettings(Exchange& exchange, const Json& body, client::Chat& chat) {
  RefuseUnsupported(body, {"context", "logprobs", "suffix", "template"});
  TextRequest read{{ModelOf(exchange, body)}};
  client::Request& request = read.common;
  ReadOptions(Field(body, "options"), request);
  request.priority = exchange.Priority(body);
  if (const Json& format = Field(body, "format"); format.is_object() || format == "json") {
    request.json_schema = format.is_object() ? Dump(format) : R"({"type": "object"})";
  } else if (!format.is_null() && format != Json("")) {
    throw ApiError::Invalid("format", "must be \"json\" or a JSON Schema");
  }
  if (const Json& think = Field(body, "think"); !think.is_null()) {
    Json variables;
    SetReasoning(think.is_string() || Required<bool>(body, "think"),
                 think.is_string() ? think.get<std::string>() : "", variables, request);
    chat.template_variables_json = Dump(variables);
  }
  return read;
}

std::vector<client::Picture> ReadImages(Exchange& exchange, const Json& holder) {
  std::vector<client::Picture> pictures;
  for (const Json& image : ArrayAt(holder, "images"))
    pictures.push_back(ReadPicture(exchange, image, "images"));
  return pictures;
}

// Calls may have no ids here. A result then answers the first open call of its tool.
void ReadMessages(Exchange& exchange, const Json& body, client::Chat& chat) {
  std::map<std::string, std::deque<std::string>> ids_by_tool;
  std::deque<std::string> tools_in_order;
  int calls = 0;
  for (const Json& given : ArrayAt(body, "messages")) {
    client::Message& message = chat.messages.emplace_back(
        client::Message{.role = Required<std::string>(given, "role"),
                        .content = Optional<std::string>(given, "content").value_or(""),
                        .reasoning = Optional<std::string>(given, "thinking").value_or(""),
                        .pictures = ReadImages(exchange, given)});
    if (message.role != "tool") {
      ids_by_tool.clear();
      tools_in_order.clear();
    }
    for (const Json& call : ArrayAt(given, "tool_calls")) {
      const Json &function = Field(call, "function"), &arguments = Field(function, "arguments");
      const std::string& name =
          tools_in_order.emplace_back(Required<std::string>(function, "name"));
      const std::string& id = ids_by_tool[name].emplace_back(
          Optional<std::string>(call, "id").value_or(fmt::format("call{:05}", calls++)));
      message.tool_calls.push_back({id, name, arguments.is_null() ? "{}" : Dump(arguments)});
    }
    if (message.role != "tool" || tools_in_order.empty()) continue;
    auto& ids =
        ids_by_tool[Optional<std::string>(given, "tool_name").value_or(tools_in_order.front())];
    tools_in_order.pop_front();
    message.tool_call_id =
        Optional<std::string>(given, "tool_call_id").value_or(ids.empty() ? "" : ids.front());
    if (!ids.empty()) ids.pop_front();
  }
}

Json LineOf(const Json& body, const Piece& piece, bool is_chat) {
  Json line = {{"model", body["model"]}, {"created_at", Timestamp(std::time(nullptr))}};
  if (is_chat) line["message"] = {{"role", "assistant"}};
  Json& holder = is_chat ? line["message"] : line;
  holder[is_chat ? "content" : "response"] = piece.text;
  if (!piece.reasoning.empty()) holder["thinking"] = piece.reasoning;
  for (const auto& [id, name, arguments] : piece.tool_calls)
    holder["tool_calls"].push_back(
        {{"id", id}, {"function", {{"name", name}, {"arguments", Json::parse(arguments)}}}});
  line["done"] = piece.is_last();
  if (!piece.is_last()) return line;
  const hearth_finish& finish = piece.finish;
  const auto prefill = static_cast<int64_t>(finish.first_token_ms * 1e6);
  const double rate = finish.decode_tokens_per_second;
  const auto decode = static_cast<int64_t>(rate > 0 ? 1e9 * finish.generated_tokens / rate : 0);
  line.update({{"done_reason", finish.reason == HEARTH_FINISH_LENGTH ? "length" : "stop"},
               {"total_duration", prefill + decode},
               {"load_duration", 0},
               {"prompt_eval_count", finish.prompt_tokens},
               {"prompt_eval_duration", prefill},
               {"eval_count", finish.generated_tokens},
               {"eval_duration", decode}});
  return line;
}

void Answer(Exchange& exchange, const Json& body, TextRequest request, bool is_chat) {
  // Clients send nothing to have a model loaded or unloaded. The daemon decides that by itself.
  if (request.inputs.empty()) {
    Unwrap(exchange.daemon().ShowModel(request.common.model));
    Json line = LineOf(body, {}, is_chat);
    line.update(
        {{"done", true}, {"done_reason", Field(body, "keep_alive") == 0 ? "unload" : "load"}});
    return exchange.Reply(line);
  }
  const bool streams = Optional<bool>(body, "stream").value_or(true);
  Completion completion(exchange, std::move(request));
  if (!streams) return exchange.Reply(LineOf(body, completion.Whole(0), is_chat));
  completion.Read(0, [&](const Piece& piece) { exchange.SendLine(LineOf(body, piece, is_chat)); });
}

}  // namespace

void SendError(Exchange& exchange, const ApiError& error) {
  const Json body = {{"error", error.what()}};
  if (exchange.response().status() != 0) return exchange.SendLine(body);
  exchange.response().Send(error.status, "application/json", Dump(body));
}

void Chat(Exchange& exchange) {
  const Json body = exchange.JsonBody();
  client::Chat chat;
  TextRequest request = ReadSettings(exchange, body, chat);
  if (!ArrayAt(body, "images").empty()) throw ApiError::Invalid("images", "belong in a message");
  ReadMessages(exchange, body, chat);
  if (const Json& tools = ArrayAt(body, "tools"); !tools.empty()) chat.tools_json = Dump(tools);
  ContinueLastAnswer(chat);
  if (!chat.messages.empty()) request.inputs.emplace_back(std::move(chat));
  Answer(exchange, body, std::move(request), /*is_chat=*/true);
}

void Generate(Exchange& exchange) {
  const Json body = exchange.JsonBody();
  client::Chat chat;
  TextRequest request = ReadSettings(exchange, body, chat);
  const std::string prompt = Optional<std::string>(body, "prompt").value_or("");
  const std::string system = Optional<std::string>(body, "system").value_or("");
  std::vector<client::Picture> pictures = ReadImages(exchange, body);
  if (prompt.empty() && pictures.empty())
    return Answer(exchange, body, std::move(request), /*is_chat=*/false);
  if (Optional<bool>(body, "raw") == true ||
      !Unwrap(exchange.daemon().ShowModel(request.common.model))->has_chat_template) {
    if (!system.empty() || !pictures.empty())
      throw ApiError::Invalid(system.empty() ? "images" : "system",
                              "needs a chat template, and a prompt that is not raw");
    request.common.reasoning_budget.reset();
    request.inputs.emplace_back(prompt);
  } else {
    if (!system.empty()) chat.messages.push_back({"system", system});
    chat.messages.push_back({.role = "user", .content = prompt, .pictures = std::move(pictures)});
    request.inputs.emplace_back(std::move(chat));
  }
  Answer(exchange, body, std::move(request), /*is_chat=*/false);
}

}  // namespace hearth::gateway::ollama
