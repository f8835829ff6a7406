#include "tools/gateway/openai/fields.h"

#include <charconv>
#include <set>

#include "tools/gateway/routes.h"

namespace hearth::gateway::openai {
namespace {

constexpr float kMaxTemperature = 2;

void ReadBiases(const Json& biases, client::Request& request) {
  if (!biases.is_null() && !biases.is_object())
    throw ApiError::Invalid("logit_bias", "must map token ids to numbers");
  for (const auto& entry : biases.items()) {
    const std::string& key = entry.key();
    int32_t token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc() || end != key.data() + key.size() || !entry.value().is_number())
      throw ApiError::Invalid("logit_bias", "must map token ids to numbers");
    request.logit_bias[token] = entry.value();
  }
}

// A chat names a function within `function`, and a response at the top.
std::string NameOfChoice(const Json& choice) {
  return Required<std::string>(choice.contains("function") ? choice["function"] : choice, "name");
}

}  // namespace

void SendError(Exchange& exchange, const ApiError& error) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  const std::string body =
      Dump({{"error",
             {{"message", error.what()},
              {"type", error.status >= 500 ? "server_error" : "invalid_request_error"},
              {"param", or_null(error.param)},
              {"code", or_null(error.code)}}}});
  if (exchange.response().status() != 0) return exchange.SendEvent(body);
  exchange.response().Send(error.status, "application/json", body);
}

TextRequest ReadCommon(const Exchange& exchange, const Json& body) {
  // Of other servers that speak this protocol.
  RefuseUnsupported(body,
                    {"grammar", "guided_choice", "guided_grammar", "guided_json", "ignore_eos",
                     "json_schema", "stop_token_ids", "structured_outputs", "use_beam_search"});
  RefuseUnsupported(body, {"min_tokens", "mirostat"}, 0);
  RefuseUnsupported(body, {"length_penalty", "typical_p"}, 1);
  TextRequest read{{Required<std::string>(body, "model")}};
  client::Request& request = read.common;
  for (const char* key : {"max_output_tokens", "max_completion_tokens", "max_tokens"}) {
    if (!request.max_tokens) request.max_tokens = Optional<int32_t>(body, key);
  }
  request.temperature = Optional<float>(body, "temperature");
  if (request.temperature > kMaxTemperature)
    throw ApiError::Invalid("temperature", "must be from 0 to 2");
  request.top_p = Optional<float>(body, "top_p");
  request.top_k = Optional<int32_t>(body, "top_k");
  // Other servers' word for no limit.
  if (request.max_tokens == -1) request.max_tokens = INT32_MAX;
  if (request.top_k == -1) request.top_k = 0;
  request.min_p = Optional<float>(body, "min_p");
  request.repetition_penalty = Optional<float>(
      body, body.contains("repeat_penalty") ? "repeat_penalty" : "repetition_penalty");
  request.presence_penalty = Optional<float>(body, "presence_penalty").value_or(0);
  request.frequency_penalty = Optional<float>(body, "frequency_penalty").value_or(0);
  request.seed = Optional<int64_t>(body, "seed");
  for (const Json& stop : Field(body, "stop")) {
    if (!stop.is_string())
      throw ApiError::Invalid("stop", "must be a string or an array of strings");
    request.stop.push_back(stop);
  }
  ReadBiases(Field(body, "logit_bias"), request);
  request.pattern = Optional<std::string>(body, "guided_regex");
  request.reasoning_budget = Optional<int32_t>(body, "reasoning_budget");
  request.priority = exchange.Priority(body);
  request.stream_tool_calls = Optional<bool>(body, "stream").value_or(false);
  return read;
}

void ReadFormat(const Json& format, const Json& holder, client::Request& request) {
  const std::string type = format.is_null() ? "text" : Required<std::string>(format, "type");
  if (type == "json_object") {
    request.json_schema = R"({"type": "object"})";
  } else if (type == "json_schema" && !Field(holder, "schema").is_null()) {
    request.json_schema = Dump(holder["schema"]);
  } else if (type == "regex") {
    request.pattern = Required<std::string>(format, "regex");
  } else if (type != "text") {
    throw ApiError::Invalid("response_format",
                            "must be text, json_object, regex, or json_schema with a schema");
  }
}

void ReadTools(const Json& body, Json tools, client::Chat& chat, TextRequest& request) {
  request.calls_once = Optional<bool>(body, "parallel_tool_calls") == false;
  Json choice = Field(body, "tool_choice");
  if (Field(choice, "type") == "allowed_tools") {
    const Json allowed = choice.contains("allowed_tools") ? choice["allowed_tools"] : choice;
    std::set<std::string> wanted;
    for (const Json& each : ArrayAt(allowed, "tools")) wanted.insert(NameOfChoice(each));
    Json kept = Json::array();
    for (Json& tool : tools) {
      if (wanted.erase(NameOfChoice(tool)) > 0) kept.push_back(std::move(tool));
    }
    if (!wanted.empty()) throw ApiError::Invalid("tool_choice", "allows a tool that is not there");
    tools = std::move(kept);
    choice = Field(allowed, "mode");
  }
  if (!tools.empty()) chat.tools_json = Dump(tools);
  if (choice.is_null() || choice == "auto") return;
  chat.tool_choice = choice == "none" ? HEARTH_TOOLS_NONE : HEARTH_TOOLS_REQUIRED;
  if (choice == "none" || choice == "required") return;
  if (Field(choice, "type") != "function")
    throw ApiError::Invalid("tool_choice",
                            "must be auto, none, required, a function or allowed tools");
  chat.required_tool = NameOfChoice(choice);
}

void ReadVariables(const Json& body, client::Chat& chat, client::Request& request) {
  Json variables = Field(body, "chat_template_kwargs");
  if (!variables.is_null() && !variables.is_object())
    throw ApiError::Invalid("chat_template_kwargs", "must be an object");
  const Json& reasoning = Field(body, "reasoning");
  std::optional<std::string> effort = Optional<std::string>(body, "reasoning_effort");
  if (!effort) effort = Optional<std::string>(reasoning, "effort");
  if (effort) SetReasoning(effort != "none", *effort, variables, request);
  // The switches of OpenRouter, of Qwen's API and of Ollama.
  for (const std::optional<bool> enabled :
       {Optional<bool>(reasoning, "enabled"), Optional<bool>(body, "enable_thinking"),
        Optional<bool>(body, "think")}) {
    if (enabled) SetReasoning(*enabled, "", variables, request);
  }
  if (!variables.is_null()) chat.template_variables_json = Dump(variables);
}

}  // namespace hearth::gateway::openai
