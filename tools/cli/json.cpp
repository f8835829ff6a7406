#include "tools/cli/json.h"

#include <fmt/core.h>

#include "engine/base/json.h"

namespace hearth::cli {
namespace {

std::string Line(const Json& value) { return Dump(value) + "\n"; }

// Widening 0.9f directly would print 0.8999999761581421.
double Shortest(float value) { return std::strtod(fmt::format("{}", value).c_str(), nullptr); }

const char* Name(hearth_finish_reason reason) {
  switch (reason) {
    case HEARTH_FINISH_STOP: return "stop";
    case HEARTH_FINISH_LENGTH: return "length";
    case HEARTH_FINISH_CANCELLED: return "cancelled";
    case HEARTH_FINISH_DEADLINE: return "deadline";
    case HEARTH_FINISH_TOOL_CALLS: return "tool_calls";
  }
  return "unknown";
}

Json Describe(std::span<const hearth_tensor* const> ports) {
  Json list = Json::array();
  for (const hearth_tensor* port : ports) {
    list.push_back({{"name", port->name},
                    {"type", port->type},
                    {"shape", std::vector(port->shape, port->shape + port->rank)}});
  }
  return list;
}

std::vector<std::string> Names(const char* const* names, size_t count) {
  return {names, names + count};
}

Json Describe(const hearth_model_info& model) {
  return {
      {"name", model.name},
      {"version", model.version},
      {"read_only", model.read_only},
      {"content_hash", model.content_hash},
      {"added_unix_seconds", model.added_unix_seconds},
      {"file_bytes", model.file_bytes},
      {"format_version", model.format_version},
      {"quantization", model.quantization},
      {"parameters", model.parameters},
      {"vocabulary_size", model.vocabulary_size},
      {"context_length", model.context_length},
      {"layers", model.layers},
      {"kv_type", model.kv_type},
      {"has_tokenizer", model.has_tokenizer},
      {"has_chat_template", model.has_chat_template},
      {"default_sampling",
       {{"temperature", Shortest(model.temperature)},
        {"top_k", model.top_k},
        {"top_p", Shortest(model.top_p)},
        {"min_p", Shortest(model.min_p)},
        {"repetition_penalty", Shortest(model.repetition_penalty)}}},
      {"end_tokens", client::Tokens(model.end_tokens, model.end_tokens + model.end_token_count)},
      {"transcribes", model.transcribes},
      {"languages", Names(model.languages, model.language_count)},
      {"tasks", Names(model.tasks, model.task_count)},
      {"why_no_task", model.why_no_task},
      {"takes_pictures", model.takes_pictures},
      {"prompt_names", Names(model.prompt_names, model.prompt_name_count)},
      {"voices", Names(model.voices, model.voice_count)},
      {"sample_rate", model.sample_rate},
      {"embedding_width", model.embedding_width},
      {"base", model.base},
      {"draft", model.draft},
      {"draft_refusal", model.draft_refusal},
      {"inputs", Describe({model.inputs, model.input_count})},
      {"outputs", Describe({model.outputs, model.output_count})}};
}

Json Describe(const std::vector<client::Logprob>& logprobs) {
  Json list = Json::array();
  for (const auto& [token, text, logprob, top] : logprobs) {
    list.push_back({{"token", token}, {"text", text}, {"logprob", Shortest(logprob)}});
    if (!top.empty()) list.back()["top"] = Describe(top);
  }
  return list;
}

Json Describe(const client::Answer& answer) {
  Json described = {{"text", answer.text},
                    {"tokens", answer.tokens},
                    {"finish_reason", Name(answer.finish.reason)},
                    {"prompt_tokens", answer.finish.prompt_tokens},
                    {"cached_tokens", answer.finish.cached_tokens},
                    {"first_token_ms", answer.finish.first_token_ms},
                    {"decode_tokens_per_second", answer.finish.decode_tokens_per_second},
                    {"seed", answer.finish.seed},
                    {"dropped_turns", answer.finish.dropped_turns},
                    {"dropped_tokens", answer.finish.dropped_tokens},
                    {"draft_guesses", answer.finish.draft_guesses},
                    {"draft_hits", answer.finish.draft_hits},
                    {"encoded_tiles", answer.finish.encoded_tiles}};
  if (!answer.reasoning.empty()) described["reasoning"] = answer.reasoning;
  if (!answer.logprobs.empty()) described["logprobs"] = Describe(answer.logprobs);
  return described;
}

Json Describe(const hearth_model_device& placed) {
  return {{"model", placed.model},
          {"device", placed.device},
          {"why", placed.why},
          {"gpu_failed", placed.gpu_failed}};
}

Json Describe(const hearth_app_status& app) {
  return {{"uid", app.uid},
          {"name", app.name},
          {"queued_requests", app.queued_requests},
          {"running_requests", app.running_requests},
          {"paused_requests", app.paused_requests},
          {"kv_bytes", app.kv_bytes},
          {"finished_requests", app.finished_requests},
          {"prompt_tokens", app.prompt_tokens},
          {"cached_tokens", app.cached_tokens},
          {"generated_tokens", app.generated_tokens},
          {"prefill_seconds", app.prefill_seconds},
          {"decoded_tokens", app.decoded_tokens},
          {"decode_seconds", app.decode_seconds},
          {"draft_guesses", app.draft_guesses},
          {"draft_hits", app.draft_hits}};
}

Json Describe(const hearth_conversation& conversation) {
  return {{"model", conversation.model},
          {"id", conversation.id},
          {"turns", conversation.turns},
          {"context_tokens", conversation.context_tokens},
          {"updated_unix_seconds", conversation.updated_unix_seconds}};
}

Json Describe(const client::Message& message) {
  Json described = {{"role", message.role}, {"content", message.content}};
  if (!message.reasoning.empty()) described["reasoning_content"] = message.reasoning;
  if (!message.tool_call_id.empty()) described["tool_call_id"] = message.tool_call_id;
  for (const auto& [id, name, arguments] : message.tool_calls) {
    described["tool_calls"].push_back({{"id", id},
                                       {"type", "function"},
                                       {"function", {{"name", name}, {"arguments", arguments}}}});
  }
  for (const client::Picture& picture : message.pictures)
    described["pictures"].push_back(
        {{"width", picture.width}, {"height", picture.height}, {"position", picture.position}});
  return described;
}

template <class Item>
Json DescribeAll(std::span<const Item* const> items) {
  Json list = Json::array();
  for (const Item* item : items) list.push_back(Describe(*item));
  return list;
}

std::string SearchJson(const char* key, Json results, const client::Answer& answer) {
  return Line({{key, std::move(results)},
               {"prompt_tokens", answer.finish.prompt_tokens},
               {"dropped_tokens", answer.finish.dropped_tokens},
               {"dropped_tokens_by_text", answer.dropped_tokens}});
}

client::Error Invalid(std::string message) {
  return {HEARTH_ERROR_INVALID_ARGUMENT, std::move(message)};
}

bool HasString(const nlohmann::json& object, const char* key) {
  return object.contains(key) && object[key].is_string();
}

// In OpenAI's form, whose arguments are text, or in transformers', where they are an object.
client::Message ReadMessage(const nlohmann::json& given) {
  const auto text = [](const nlohmann::json& object, const char* key) {
    return object.contains(key) && !object[key].is_null() ? object[key].get<std::string>() : "";
  };
  client::Message message{text(given, "role"),
                          text(given, "content"),
                          {},
                          text(given, "tool_call_id"),
                          text(given, "reasoning_content")};
  for (char& letter : message.role)
    letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  for (const nlohmann::json& call : given.value("tool_calls", nlohmann::json())) {
    const nlohmann::json &function = call.at("function"), &arguments = function.at("arguments");
    message.tool_calls.push_back(
        {text(call, "id"), text(function, "name"),
         arguments.is_string() ? arguments.get<std::string>() : arguments.dump()});
  }
  return message;
}

}  // namespace

std::string ModelJson(const hearth_model_info& model) { return Line(Describe(model)); }

std::string ModelsJson(std::span<const hearth_model_info* const> models) {
  return Line({{"models", DescribeAll(models)}});
}

std::string ConversationJson(const hearth_conversation& conversation) {
  Json described = Describe(conversation);
  for (const hearth_message* message :
       std::span(conversation.messages, conversation.message_count)) {
    client::Message copy{message->role,
                         {message->content, message->content_size},
                         {},
                         message->tool_call_id,
                         {message->reasoning, message->reasoning_size}};
    for (const hearth_tool_call* call : std::span(message->tool_calls, message->tool_call_count))
      copy.tool_calls.push_back({call->id, call->name, call->arguments});
    for (const hearth_picture* picture : std::span(message->pictures, message->picture_count))
      copy.pictures.push_back({picture->width, picture->height, {}, picture->position});
    described["messages"].push_back(Describe(copy));
  }
  return Line(described);
}

std::string ConversationsJson(std::span<const hearth_conversation* const> conversations) {
  return Line({{"conversations", DescribeAll(conversations)}});
}

std::string RemovedJson(const std::string& name) { return Line({{"removed", name}}); }

std::string StatusJson(const hearth_daemon_status& status) {
  return Line({{"version", status.version},
               {"pid", status.pid},
               {"socket", status.socket_path},
               {"kernel_set", status.kernel_set},
               {"threads", status.threads},
               {"loaded_models", Names(status.loaded_models, status.loaded_model_count)},
               {"devices", DescribeAll(std::span(status.devices, status.device_count))},
               {"active_requests", status.active_requests},
               {"paused_requests", status.paused_requests},
               {"queued_requests", status.queued_requests},
               {"model_bytes", status.model_bytes},
               {"gpu_bytes", status.gpu_bytes},
               {"tensor_bytes", status.tensor_bytes},
               {"request_bytes", status.request_bytes},
               {"snapshot_bytes", status.snapshot_bytes},
               {"snapshot_written_bytes", status.snapshot_written_bytes},
               {"kv_bytes", status.kv_bytes},
               {"memory_budget_bytes", status.memory_budget_bytes},
               {"private_memory_bytes", status.private_memory_bytes},
               {"apps", DescribeAll(std::span(status.apps, status.app_count))}});
}

std::string TokensJson(const client::Tokens& tokens) { return Line({{"tokens", tokens}}); }

std::string EmbeddingsJson(const client::Answer& answer) {
  Json vectors = Json::array();
  for (const std::vector<float>& values : answer.embeddings) {
    Json& vector = vectors.emplace_back(Json::array());
    for (const float value : values) vector.push_back(Shortest(value));
  }
  return SearchJson("embeddings", std::move(vectors), answer);
}

std::string ScoresJson(const client::Answer& answer) {
  Json scores = Json::array();
  for (const float score : answer.scores) scores.push_back(Shortest(score));
  return SearchJson("scores", std::move(scores), answer);
}

std::string SpokenJson(const hearth_finish& finish, uint32_t sample_rate) {
  return Line(
      {{"seconds", finish.audio_seconds}, {"sample_rate", sample_rate}, {"seed", finish.seed}});
}

std::string AnswerJson(const client::Answer& answer) { return Line(Describe(answer)); }

std::string ChatJson(std::span<const client::Answer> turns,
                     std::span<const client::Message> messages) {
  Json chat = {{"turns", Json::array()}, {"messages", Json::array()}};
  for (const client::Answer& turn : turns) chat["turns"].push_back(Describe(turn));
  for (const client::Message& message : messages) {
    chat["messages"].push_back(Describe(message));
  }
  return Line(chat);
}

client::Result<std::vector<client::Message>> ParseMessages(const std::string& text) {
  const Result<nlohmann::json> parsed = ParseUnorderedJson(text, "it");
  if (!parsed) return Invalid(parsed.error().message);
  const nlohmann::json& document = *parsed;
  const nlohmann::json& list = document.contains("messages") ? document["messages"] : document;
  if (!list.is_array()) return Invalid("expected an array of messages");
  std::vector<client::Message> messages;
  for (const nlohmann::json& message : list) {
    if (!HasString(message, "role") ||
        !(HasString(message, "content") || message.contains("tool_calls"))) {
      return Invalid(fmt::format(R"(message {} needs a "role" and a "content" that are strings)",
                                 messages.size() + 1));
    }
    if (message.contains("pictures") || message.contains("images")) {
      return Invalid(
          fmt::format("message {} has pictures, which only --image or a --conversation can bring",
                      messages.size() + 1));
    }
    try {
      messages.push_back(ReadMessage(message));
    } catch (const nlohmann::json::exception& error) {
      return Invalid(fmt::format("message {}: {}", messages.size() + 1, Cause(error)));
    }
  }
  return messages;
}

}  // namespace hearth::cli
