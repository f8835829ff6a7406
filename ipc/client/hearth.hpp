// libhearth for C++17 and later: handles that free themselves, and errors as values.
//
//   auto client = hearth::client::Client::Connect();
//   if (!client) return Complain(client.error().message);
//   hearth::client::Request request{"smollm"};
//   request.input = hearth::client::Chat{{{"user", "Why is the sky blue?"}}};
//   auto answer = client->Generate(request, [](std::string_view text) { std::cout << text; });
//
// hearth.h documents each operation: what blocks, which threads may call it, and how long a
// returned pointer is valid.
#ifndef HEARTH_HPP_
#define HEARTH_HPP_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "hearth.h"

namespace hearth::client {

struct Error {
  hearth_code code = HEARTH_ERROR_INTERNAL;
  std::string message;
};

// Either a value or an Error. Test it as a bool before using `*`, `->` or error().
template <class T = std::monostate>
class [[nodiscard]] Result {
 public:
  // NOLINTBEGIN(google-explicit-constructor): so that a function can return either directly.
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}
  // NOLINTEND(google-explicit-constructor)

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() { return std::get<T>(state_); }
  const T& operator*() const { return std::get<T>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  const Error& error() const { return std::get<Error>(state_); }

 private:
  std::variant<T, Error> state_;
};

using Tokens = std::vector<int32_t>;

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // A JSON object.
};

// See hearth_request_add_picture.
struct Picture {
  uint32_t width = 0;
  uint32_t height = 0;
  std::vector<uint8_t> rgb = {};
  size_t position = 0;
  uint32_t max_tiles = 0;
};

struct Message {
  std::string role;
  std::string content;
  std::vector<ToolCall> tool_calls = {};
  std::string tool_call_id = {};
  std::string reasoning = {};
  std::vector<Picture> pictures = {};
};

struct Chat {
  std::vector<Message> messages;
  std::string template_variables_json = {};
  std::string tools_json = {};
  hearth_tool_choice tool_choice = HEARTH_TOOLS_AUTO;
  std::string required_tool = {};
  bool continue_last = false;
};

// An option that is not set takes the model's default. A seed that is not set is random.
struct Request {
  std::string model;
  std::variant<std::string, Tokens, Chat> input = {};
  std::optional<std::string> conversation = {};
  std::optional<int32_t> max_tokens = {};
  std::vector<std::string> stop = {};
  std::optional<float> temperature = {};
  std::optional<int32_t> top_k = {};
  std::optional<float> top_p = {};
  std::optional<float> min_p = {};
  std::optional<float> repetition_penalty = {};
  std::optional<uint64_t> seed = {};
  hearth_priority priority = HEARTH_PRIORITY_NORMAL;
  bool speculate = true;
  bool drop_oldest_turns = false;
  std::optional<uint32_t> deadline_ms = {};
  std::optional<std::string> json_schema = {};
  std::vector<std::string> choices = {};
  std::map<int32_t, float> logit_bias = {};
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::optional<int32_t> top_logprobs = {};
  bool same_prompt = false;
  std::optional<std::string> pattern = {};
  std::optional<int32_t> reasoning_budget = {};
  bool stream_tool_calls = false;
};

struct EmbeddingRequest {
  std::string model;
  std::vector<std::string> texts;
  hearth_priority priority = HEARTH_PRIORITY_NORMAL;
  bool truncate = true;
  std::optional<std::string> prompt_name = {};
};

struct RerankRequest {
  std::string model;
  std::string query;
  std::vector<std::string> documents;
  hearth_priority priority = HEARTH_PRIORITY_NORMAL;
  bool truncate = true;
};

// Without a text, it follows through Stream::WriteText. An empty voice is the model's first.
struct SpeakRequest {
  std::string model;
  std::optional<std::string> text = {};
  std::string voice = {};
  float speed = 1;
  std::optional<uint64_t> seed = {};
  hearth_priority priority = HEARTH_PRIORITY_NORMAL;
};

struct Logprob {
  int32_t token;
  std::string text;
  float logprob;
  std::vector<Logprob> top;

  static std::vector<Logprob> Of(const hearth_logprob* const* list, size_t count) {
    std::vector<Logprob> copies;
    copies.reserve(count);
    for (size_t at = 0; at < count; ++at) {
      const hearth_logprob& each = *list[at];
      copies.push_back(
          {each.token, {each.text, each.text_size}, each.logprob, Of(each.top, each.top_count)});
    }
    return copies;
  }
};

// Everything that a stream produced. Add appends one event.
struct Answer {
  std::string text;
  Tokens tokens;
  hearth_finish finish = {};  // Its pointers are valid only as long as the stream.
  std::string reasoning = {};
  std::vector<ToolCall> tool_calls = {};
  std::vector<Logprob> logprobs = {};
  std::vector<std::vector<float>> embeddings = {};  // In the order of the texts.
  std::vector<uint32_t> dropped_tokens = {};        // For each text, how many tokens were cut.
  std::vector<float> scores = {};                   // In the order of the documents.
  std::vector<int16_t> samples = {};                // What was spoken.
  uint32_t sample_rate = 0;

  void Add(const hearth_event& event) {
    if (event.finish != nullptr) finish = *event.finish;
    text.append(event.text, event.text_size);
    tokens.insert(tokens.end(), event.tokens, event.tokens + event.token_count);
    reasoning.append(event.reasoning, event.reasoning_size);
    for (size_t at = 0; at < event.tool_call_count; ++at) {
      const hearth_tool_call& call = *event.tool_calls[at];
      tool_calls.push_back({call.id, call.name, call.arguments});
    }
    for (Logprob& each : Logprob::Of(event.logprobs, event.logprob_count))
      logprobs.push_back(std::move(each));
    if (const hearth_embedding* vector = event.embedding) {
      if (vector->index >= embeddings.size()) embeddings.resize(vector->index + 1);
      embeddings[vector->index].assign(vector->values, vector->values + vector->count);
      dropped_tokens.resize(embeddings.size());
      dropped_tokens[vector->index] = vector->dropped_tokens;
    }
    if (const hearth_score* score = event.score) {
      if (score->index >= scores.size()) scores.resize(score->index + 1);
      scores[score->index] = score->value;
      dropped_tokens.resize(scores.size());
      dropped_tokens[score->index] = score->dropped_tokens;
    }
    if (const hearth_sound* sound = event.sound) {
      samples.insert(samples.end(), sound->samples, sound->samples + sound->count);
      sample_rate = sound->sample_rate;
    }
  }
};

// An empty language takes the model's default, or is detected. An empty prompt is not used.
struct SpeechRequest {
  std::string model;
  hearth_type sample_type = HEARTH_INT16;
  uint32_t sample_rate = 16000;
  uint32_t channels = 1;
  std::string language = {};
  bool translate = false;
  std::string initial_prompt = {};
  bool timestamps = true;
  bool live = false;
  hearth_priority priority = HEARTH_PRIORITY_NORMAL;
  bool words = false;
};

// An input tensor for Client::Run, which copies the data.
struct Input {
  std::string name;
  hearth_type type = HEARTH_FLOAT32;
  std::vector<int64_t> shape = {};
  const void* data = nullptr;
  size_t bytes = 0;
};

using TextCallback = std::function<void(std::string_view text)>;

namespace internal {

struct Free {
  void operator()(hearth_client* client) const { hearth_client_free(client); }
  void operator()(hearth_request* request) const { hearth_request_free(request); }
  void operator()(hearth_stream* stream) const { hearth_stream_free(stream); }
};

template <class T>
using Handle = std::unique_ptr<T, Free>;

inline Error LastError(hearth_code code) { return {code, hearth_last_error()}; }

inline hearth_code Fill(hearth_request* to, const Request& from) {
  hearth_code code = HEARTH_OK;
  const auto set = [&](auto setter, auto... values) {
    if (code == HEARTH_OK) code = setter(to, values...);
  };
  if (const auto* text = std::get_if<std::string>(&from.input)) {
    set(hearth_request_set_text, text->data(), text->size());
  } else if (const auto* tokens = std::get_if<Tokens>(&from.input)) {
    set(hearth_request_set_tokens, tokens->data(), tokens->size());
  } else if (const auto* chat = std::get_if<Chat>(&from.input)) {
    set(hearth_request_set_template_variables, chat->template_variables_json.c_str());
    if (!chat->tools_json.empty()) set(hearth_request_set_tools, chat->tools_json.c_str());
    set(hearth_request_set_tool_choice, chat->tool_choice, chat->required_tool.c_str());
    if (chat->continue_last) set(hearth_request_set_continue_last, true);
    for (const auto& [role, content, calls, call_id, reasoning, pictures] : chat->messages) {
      set(hearth_request_add_message, role.c_str(), content.data(), content.size());
      if (!call_id.empty()) set(hearth_request_set_tool_call_id, call_id.c_str());
      if (!reasoning.empty()) set(hearth_request_set_reasoning, reasoning.data(), reasoning.size());
      for (const auto& [id, name, arguments] : calls) {
        set(hearth_request_add_tool_call, id.c_str(), name.c_str(), arguments.c_str());
      }
      for (const auto& [width, height, rgb, position, max_tiles] : pictures)
        set(hearth_request_add_picture, width, height, rgb.data(), rgb.size(), position, max_tiles);
    }
  }
  if (const auto& schema = from.json_schema)
    set(hearth_request_set_json_schema, schema->data(), schema->size());
  for (const std::string& choice : from.choices)
    set(hearth_request_add_choice, choice.data(), choice.size());
  for (const auto& [token, bias] : from.logit_bias) set(hearth_request_set_logit_bias, token, bias);
  set(hearth_request_set_presence_penalty, from.presence_penalty);
  set(hearth_request_set_frequency_penalty, from.frequency_penalty);
  if (from.top_logprobs) set(hearth_request_set_logprobs, *from.top_logprobs);
  for (const std::string& stop : from.stop) set(hearth_request_add_stop, stop.data(), stop.size());
  if (from.conversation) set(hearth_request_set_conversation, from.conversation->c_str());
  if (from.max_tokens) set(hearth_request_set_max_tokens, *from.max_tokens);
  if (from.temperature) set(hearth_request_set_temperature, *from.temperature);
  if (from.top_k) set(hearth_request_set_top_k, *from.top_k);
  if (from.top_p) set(hearth_request_set_top_p, *from.top_p);
  if (from.min_p) set(hearth_request_set_min_p, *from.min_p);
  if (from.repetition_penalty) set(hearth_request_set_repetition_penalty, *from.repetition_penalty);
  if (from.seed) set(hearth_request_set_seed, *from.seed);
  set(hearth_request_set_priority, from.priority);
  set(hearth_request_set_speculation, from.speculate);
  if (from.pattern) set(hearth_request_set_pattern, from.pattern->data(), from.pattern->size());
  if (from.reasoning_budget) set(hearth_request_set_reasoning_budget, *from.reasoning_budget);
  if (from.stream_tool_calls) set(hearth_request_set_stream_tool_calls, true);
  if (from.same_prompt) set(hearth_request_set_same_prompt, true);
  set(hearth_request_set_drop_oldest_turns, from.drop_oldest_turns);
  if (from.deadline_ms) set(hearth_request_set_deadline_ms, *from.deadline_ms);
  return code;
}

inline hearth_code Fill(hearth_request* to, const SpeechRequest& from) {
  const std::string& prompt = from.initial_prompt;
  for (const hearth_code code :
       {hearth_request_set_language(to, from.language.c_str()),
        hearth_request_set_translate(to, from.translate),
        hearth_request_set_initial_prompt(to, prompt.data(), prompt.size()),
        hearth_request_set_timestamps(to, from.timestamps), hearth_request_set_live(to, from.live),
        hearth_request_set_words(to, from.words), hearth_request_set_priority(to, from.priority)}) {
    if (code != HEARTH_OK) return code;
  }
  return HEARTH_OK;
}

inline hearth_code Fill(hearth_request* to, const EmbeddingRequest& from) {
  for (const std::string& text : from.texts) {
    if (const auto code = hearth_request_add_text_to_embed(to, text.data(), text.size()))
      return code;
  }
  if (const auto& name = from.prompt_name) {
    if (const auto code = hearth_request_set_prompt_name(to, name->c_str())) return code;
  }
  if (const auto code = hearth_request_set_truncate(to, from.truncate)) return code;
  return hearth_request_set_priority(to, from.priority);
}

inline hearth_code Fill(hearth_request* to, const RerankRequest& from) {
  for (const std::string& text : from.documents) {
    if (const auto code = hearth_request_add_document(to, text.data(), text.size())) return code;
  }
  if (const auto code = hearth_request_set_query(to, from.query.data(), from.query.size()))
    return code;
  if (const auto code = hearth_request_set_truncate(to, from.truncate)) return code;
  return hearth_request_set_priority(to, from.priority);
}

inline hearth_code Fill(hearth_request* to, const SpeakRequest& from) {
  for (const hearth_code code :
       {from.voice.empty() ? HEARTH_OK : hearth_request_set_voice(to, from.voice.c_str()),
        from.seed ? hearth_request_set_seed(to, *from.seed) : HEARTH_OK,
        hearth_request_set_speed(to, from.speed), hearth_request_set_priority(to, from.priority)}) {
    if (code != HEARTH_OK) return code;
  }
  return HEARTH_OK;
}

inline Result<> Checked(hearth_code code) {
  if (code != HEARTH_OK) return LastError(code);
  return std::monostate();
}

}  // namespace internal

// The events of one request. Destroying the stream cancels the request if it is still running.
class Stream {
 public:
  explicit Stream(hearth_stream* stream) : handle_(stream) {}

  Result<const hearth_event*> Next() {
    const hearth_event* event = nullptr;
    if (const auto code = hearth_stream_next(get(), &event)) return internal::LastError(code);
    return event;
  }

  // Never blocks. Returns null if no event has arrived.
  Result<const hearth_event*> Poll() {
    const hearth_event* event = nullptr;
    if (const auto code = hearth_stream_poll(get(), &event)) return internal::LastError(code);
    return event;
  }

  Result<> WriteAudio(const void* samples, size_t bytes) {
    return internal::Checked(hearth_stream_write_audio(get(), samples, bytes));
  }
  Result<> EndAudio() { return internal::Checked(hearth_stream_end_audio(get())); }

  Result<> WriteText(const std::string& text) {
    return internal::Checked(hearth_stream_write_text(get(), text.data(), text.size()));
  }
  Result<> EndText() { return internal::Checked(hearth_stream_end_text(get())); }
  size_t room() const { return hearth_stream_room(get()); }

  // Reads the stream to its end, and passes each piece of text and reasoning to the callbacks as it
  // arrives.
  Result<Answer> Collect(const TextCallback& on_text = nullptr,
                         const TextCallback& on_reasoning = nullptr) {
    for (Answer answer;;) {
      const auto next = Next();
      if (!next) return next.error();
      const hearth_event& event = **next;
      answer.Add(event);
      if (event.finish != nullptr) return answer;
      if (on_reasoning && event.reasoning_size > 0)
        on_reasoning({event.reasoning, event.reasoning_size});
      if (on_text && event.text_size > 0) on_text({event.text, event.text_size});
    }
  }

  // Safe from any thread and from a signal handler.
  void Cancel() const { hearth_stream_cancel(get()); }

  hearth_stream* get() const { return handle_.get(); }

 private:
  internal::Handle<hearth_stream> handle_;
};

// A connection to the daemon. Start returns a Stream without waiting for the answer; Generate,
// Embed, Rerank and Run block until the request has ended.
class Client {
 public:
  static Result<Client> Connect(const std::string& socket_path = "", uint32_t timeout_ms = 0) {
    hearth_client* client = nullptr;
    if (const auto code = hearth_connect_with_timeout(socket_path.c_str(), timeout_ms, &client)) {
      return internal::LastError(code);
    }
    return Client(client);
  }

  static Result<Client> ConnectForUser(const std::string& socket_path, uint32_t uid,
                                       const std::vector<uint32_t>& groups) {
    hearth_client* client = nullptr;
    if (const auto code = hearth_connect_for_user(socket_path.c_str(), uid, groups.data(),
                                                  groups.size(), &client))
      return internal::LastError(code);
    return Client(client);
  }

  explicit Client(hearth_client* client) : handle_(client) {}

  Result<> Reconnect() { return internal::Checked(hearth_client_reconnect(get())); }
  void SetTimeout(uint32_t milliseconds) { hearth_client_set_timeout(get(), milliseconds); }
  // Safe from any thread and from a signal handler.
  void Interrupt() const { hearth_client_interrupt(get()); }

  // Returns whether the package had known answers to check.
  Result<bool> CheckModel(const std::string& name) {
    bool had_answers = false;
    if (const auto code = hearth_check_model(get(), name.c_str(), &had_answers))
      return internal::LastError(code);
    return had_answers;
  }
  Result<> CheckRegistry() { return internal::Checked(hearth_check_registry(get())); }

  Result<const hearth_daemon_status*> GetStatus() {
    return One<hearth_daemon_status>(hearth_get_status);
  }

  Result<const hearth_model_info*> AddModel(const std::string& name, const std::string& path) {
    return One<hearth_model_info>(hearth_add_model, name.c_str(), path.c_str());
  }

  Result<const hearth_model_info*> ShowModel(const std::string& name) {
    return One<hearth_model_info>(hearth_show_model, name.c_str());
  }

  Result<std::vector<const hearth_model_info*>> ListModels() {
    return Many<hearth_model_info>(hearth_list_models);
  }

  Result<const hearth_model_info*> RollBackModel(const std::string& name) {
    return One<hearth_model_info>(hearth_roll_back_model, name.c_str());
  }

  Result<> RemoveModel(const std::string& name) {
    return internal::Checked(hearth_remove_model(get(), name.c_str()));
  }

  Result<std::vector<const hearth_conversation*>> ListConversations(const std::string& model = "") {
    return Many<hearth_conversation>(hearth_list_conversations, model.c_str());
  }

  Result<const hearth_conversation*> ShowConversation(const std::string& model,
                                                      const std::string& id) {
    return One<hearth_conversation>(hearth_show_conversation, model.c_str(), id.c_str());
  }

  Result<const hearth_conversation*> ForkConversation(const std::string& model,
                                                      const std::string& id,
                                                      const std::string& new_id) {
    return One<hearth_conversation>(hearth_fork_conversation, model.c_str(), id.c_str(),
                                    new_id.c_str());
  }

  Result<const hearth_conversation*> RewindConversation(const std::string& model,
                                                        const std::string& id, int32_t turns = -1) {
    return One<hearth_conversation>(hearth_rewind_conversation, model.c_str(), id.c_str(), turns);
  }

  Result<> DeleteConversation(const std::string& model, const std::string& id) {
    return internal::Checked(hearth_delete_conversation(get(), model.c_str(), id.c_str()));
  }

  Result<> Forget(std::optional<uint32_t> uid = {}) {
    return internal::Checked(hearth_forget(get(), uid ? &*uid : nullptr));
  }

  Result<const hearth_backup_contents*> BackUp(int file) {
    return One<hearth_backup_contents>(hearth_back_up, file);
  }

  Result<const hearth_backup_contents*> Restore(
      int file, std::function<void(const hearth_replaced&)> on_replaced = {}) {
    const hearth_on_replaced tell = [](const hearth_replaced* replaced, void* context) {
      if (const auto& function = *static_cast<decltype(on_replaced)*>(context)) function(*replaced);
    };
    return One<hearth_backup_contents>(hearth_restore, file, tell, &on_replaced);
  }

  Result<Tokens> Tokenize(const std::string& model, const std::string& text) {
    const int32_t* tokens = nullptr;
    size_t count = 0;
    if (const auto code =
            hearth_tokenize(get(), model.c_str(), text.data(), text.size(), &tokens, &count)) {
      return internal::LastError(code);
    }
    return Tokens(tokens, tokens + count);
  }

  Result<Stream> Start(const Request& request) { return Open(request, hearth_generate); }

  Result<Stream> Start(const EmbeddingRequest& request) { return Open(request, hearth_embed); }

  Result<Answer> Embed(const EmbeddingRequest& request) {
    auto stream = Start(request);
    if (!stream) return stream.error();
    return stream->Collect();
  }

  Result<Stream> Start(const RerankRequest& request) { return Open(request, hearth_rerank); }

  Result<Answer> Rerank(const RerankRequest& request) {
    auto stream = Start(request);
    if (!stream) return stream.error();
    return stream->Collect();
  }

  Result<Stream> Start(const SpeakRequest& speak) {
    return Open(speak, [&](hearth_client* client, hearth_request* request, hearth_stream** stream) {
      const std::optional<std::string>& text = speak.text;
      return hearth_speak(client, request, text ? text->data() : nullptr, text ? text->size() : 0,
                          stream);
    });
  }

  Result<size_t> CountTokens(const Request& request) {
    size_t count = 0;
    const auto counted =
        Open(request, [&](hearth_client* client, hearth_request* filled, hearth_stream**) {
          return hearth_count_tokens(client, filled, &count);
        });
    if (!counted) return counted.error();
    return count;
  }

  Result<Stream> Start(const SpeechRequest& speech) {
    return Open(speech,
                [&](hearth_client* client, hearth_request* request, hearth_stream** stream) {
                  return hearth_transcribe(client, request, speech.sample_type, speech.sample_rate,
                                           speech.channels, stream);
                });
  }

  int descriptor() const { return hearth_client_descriptor(get()); }
  Result<> Process() { return internal::Checked(hearth_client_process(get())); }

  Result<Answer> Generate(const Request& request, const TextCallback& on_text = nullptr) {
    auto stream = Start(request);
    if (!stream) return stream.error();
    return stream->Collect(on_text);
  }

  Result<std::vector<const hearth_tensor*>> Run(const std::string& model,
                                                const std::vector<Input>& inputs,
                                                hearth_priority priority = HEARTH_PRIORITY_NORMAL) {
    hearth_request* request = nullptr;
    hearth_code code = hearth_request_new(model.c_str(), &request);
    const internal::Handle<hearth_request> owner(request);
    if (code == HEARTH_OK) code = hearth_request_set_priority(request, priority);
    for (const auto& [name, type, shape, data, bytes] : inputs) {
      if (code != HEARTH_OK) break;
      code = hearth_request_set_input(request, name.c_str(), type, shape.data(), shape.size(), data,
                                      bytes);
    }
    if (code != HEARTH_OK) return internal::LastError(code);
    return Many<hearth_tensor>(hearth_run, request);
  }

  hearth_client* get() const { return handle_.get(); }

 private:
  template <class AnyRequest, class Begin>
  Result<Stream> Open(const AnyRequest& request, const Begin& begin) {
    hearth_request* created = nullptr;
    hearth_stream* stream = nullptr;
    hearth_code code = hearth_request_new(request.model.c_str(), &created);
    const internal::Handle<hearth_request> owner(created);
    if (code == HEARTH_OK) code = internal::Fill(created, request);
    if (code == HEARTH_OK) code = begin(get(), created, &stream);
    if (code != HEARTH_OK) return internal::LastError(code);
    return Stream(stream);
  }

  // One and Many call a C function that returns its result through its last parameters.
  template <class T, class Function, class... Arguments>
  Result<const T*> One(Function function, Arguments... arguments) {
    const T* result = nullptr;
    if (const auto code = function(get(), arguments..., &result)) return internal::LastError(code);
    return result;
  }

  template <class T, class Function, class... Arguments>
  Result<std::vector<const T*>> Many(Function function, Arguments... arguments) {
    const T* const* results = nullptr;
    size_t count = 0;
    if (const auto code = function(get(), arguments..., &results, &count))
      return internal::LastError(code);
    return std::vector<const T*>(results, results + count);
  }

  internal::Handle<hearth_client> handle_;
};

}  // namespace hearth::client

#endif  // HEARTH_HPP_
