#include "tools/gateway/text_request.h"

#include <charconv>

namespace hearth::gateway {
namespace {

constexpr int kMaxChoices = 128;

// OpenAI's, for a completion. A model without a chat template seldom ends by itself.
constexpr int kDefaultCompletionTokens = 16;

const Json& ArrayAt(const Json& object, const char* key) {
  const Json& list = Field(object, key);
  if (!list.is_null() && !list.is_array()) throw ApiError::Invalid(key, "must be an array");
  return list;
}

// Ignoring these would give another answer than was asked for.
void RefuseUnsupported(const Json& body, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    const Json& value = Field(body, key);
    const auto* text = value.get_ptr<const std::string*>();
    if (text != nullptr ? text->empty() : value.empty() || value == false) continue;
    throw ApiError(400, std::string(key) + " is not implemented", "unsupported_parameter", key);
  }
}

void ReadBiases(const Json& biases, client::Request& request) {
  for (const auto& entry : biases.items()) {
    const std::string& key = entry.key();
    int32_t token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc() || end != key.data() + key.size() || !entry.value().is_number())
      throw ApiError::Invalid("logit_bias", "must map token ids to numbers");
    request.logit_bias[token] = entry.value();
  }
}

std::optional<std::string> SchemaOf(const Json& format) {
  const std::string type = format.is_null() ? "text" : Required<std::string>(format, "type");
  if (type == "text") return std::nullopt;
  if (type == "json_object") return R"({"type": "object"})";
  const Json& schema = Field(Field(format, "json_schema"), "schema");
  if (type == "json_schema" && !schema.is_null()) return Dump(schema);
  throw ApiError::Invalid("response_format",
                          "must be text, json_object, or json_schema with a schema");
}

TextRequest ReadCommon(const Json& body) {
  TextRequest read{{Required<std::string>(body, "model")}};
  client::Request& request = read.common;
  request.max_tokens = Optional<int32_t>(body, "max_completion_tokens");
  if (!request.max_tokens) request.max_tokens = Optional<int32_t>(body, "max_tokens");
  request.temperature = Optional<float>(body, "temperature");
  request.top_p = Optional<float>(body, "top_p");
  request.top_k = Optional<int32_t>(body, "top_k");
  request.min_p = Optional<float>(body, "min_p");
  request.repetition_penalty = Optional<float>(body, "repetition_penalty");
  request.presence_penalty = Optional<float>(body, "presence_penalty").value_or(0);
  request.frequency_penalty = Optional<float>(body, "frequency_penalty").value_or(0);
  request.seed = Optional<int64_t>(body, "seed");
  for (const Json& stop : Field(body, "stop")) {
    if (!stop.is_string())
      throw ApiError::Invalid("stop", "must be a string or an array of strings");
    request.stop.push_back(stop);
  }
  ReadBiases(Field(body, "logit_bias"), request);
  request.json_schema = SchemaOf(Field(body, "response_format"));
  read.choices_each = Optional<int>(body, "n").value_or(1);
  if (read.choices_each < 1 || read.choices_each > kMaxChoices)
    throw ApiError::Invalid("n", fmt::format("must be from 1 to {}", kMaxChoices));
  read.streams = Optional<bool>(body, "stream").value_or(false);
  read.streams_usage =
      Optional<bool>(Field(body, "stream_options"), "include_usage").value_or(false);
  return read;
}

client::Message ReadMessage(const Json& given) {
  RefuseUnsupported(given, {"audio", "function_call"});
  client::Message message{Required<std::string>(given, "role"), ""};
  const Json& content = Field(given, "content");
  if (!content.is_array()) message.content = Optional<std::string>(given, "content").value_or("");
  for (size_t at = 0; content.is_array() && at < content.size(); ++at) {
    const Json& type = Field(content[at], "type");
    if (type != "text" && type != "refusal")
      throw ApiError::Invalid("content", "may only have parts of text");
    message.content += (at == 0 ? "" : "\n") +
                       Required<std::string>(content[at], type == "text" ? "text" : "refusal");
  }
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

void ReadToolChoice(const Json& choice, client::Chat& chat) {
  if (choice.is_null() || choice == "auto") return;
  chat.tool_choice = choice == "none" ? HEARTH_TOOLS_NONE : HEARTH_TOOLS_REQUIRED;
  if (choice == "none" || choice == "required") return;
  if (Field(choice, "type") != "function")
    throw ApiError::Invalid("tool_choice", "must be auto, none, required or a function");
  chat.required_tool = Required<std::string>(Field(choice, "function"), "name");
}

bool IsTokens(const Json& prompt) {
  return prompt.is_array() && !prompt.empty() &&
         std::all_of(prompt.begin(), prompt.end(),
                     [](const Json& id) { return id.is_number_unsigned() && id <= INT32_MAX; });
}

}  // namespace

client::Request TextRequest::ForChoice(size_t index) const {
  client::Request request = common;
  request.input = inputs[index / choices_each];
  if (request.seed) *request.seed += index % choices_each;
  request.same_prompt = index % choices_each > 0;
  return request;
}

TextRequest ReadChatRequest(const Json& body) {
  RefuseUnsupported(body, {"audio", "function_call", "functions", "web_search_options"});
  TextRequest read = ReadCommon(body);
  read.is_chat = true;
  client::Chat chat;
  for (const Json& message : ArrayAt(body, "messages"))
    chat.messages.push_back(ReadMessage(message));
  if (chat.messages.empty()) throw ApiError::Invalid("messages", "must have at least one");
  if (const Json& tools = ArrayAt(body, "tools"); !tools.empty()) chat.tools_json = Dump(tools);
  read.calls_once = Optional<bool>(body, "parallel_tool_calls") == false;
  ReadToolChoice(Field(body, "tool_choice"), chat);
  if (const Json& variables = Field(body, "chat_template_kwargs"); !variables.is_null())
    chat.template_variables_json = Dump(variables);
  if (Optional<bool>(body, "logprobs") == true)
    read.common.top_logprobs = Optional<int32_t>(body, "top_logprobs").value_or(0);
  read.inputs.emplace_back(std::move(chat));
  return read;
}

TextRequest ReadCompletionRequest(const Json& body) {
  RefuseUnsupported(body, {"echo", "suffix"});
  TextRequest read = ReadCommon(body);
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
  return read;
}

}  // namespace hearth::gateway
