// libhearth: the C interface to hearthd. Error checks are left out of this example.
//
//   hearth_client* client;
//   hearth_request* request;
//   hearth_stream* stream;
//   const hearth_event* event;
//   hearth_connect(NULL, &client);
//   hearth_request_new("smollm", &request);
//   hearth_request_add_message(request, "user", "Why is the sky blue?", HEARTH_NUL_TERMINATED);
//   hearth_generate(client, request, &stream);
//   while (hearth_stream_next(stream, &event) == HEARTH_OK && !event->finish) {
//     fwrite(event->text, 1, event->text_size, stdout);
//   }
//   hearth_stream_free(stream);
//   hearth_request_free(request);
//   hearth_client_free(client);
//
// Errors. A function that can fail returns a hearth_code, and hearth_last_error() describes the
// cause. No function raises SIGPIPE, prints, or starts a thread.
//
// Ownership. Arguments are copied. Each handle has a _free function, which accepts NULL, and
// handles may be freed in any order. A result that is returned through a const pointer belongs to
// the handle that returned it, and is valid until the next call on that handle.
//
// Threads. Only one thread at a time may use a client and its streams, or a request. Separate
// clients are independent. The exceptions are hearth_stream_cancel and hearth_client_interrupt,
// which any thread may call.
//
// Compatibility. Only the library allocates the structs, because later versions add members at
// their ends. Later versions may also add values to the enums.
#ifndef HEARTH_H_
#define HEARTH_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Pass this as the size of a text that ends at its first NUL.
#define HEARTH_NUL_TERMINATED SIZE_MAX

typedef enum hearth_code {
  HEARTH_OK = 0,
  HEARTH_ERROR_INTERNAL = 1,
  HEARTH_ERROR_INVALID_ARGUMENT = 2,
  HEARTH_ERROR_NOT_FOUND = 3,
  HEARTH_ERROR_ALREADY_EXISTS = 4,
  HEARTH_ERROR_PERMISSION_DENIED = 5,
  HEARTH_ERROR_BAD_FILE = 6,
  HEARTH_ERROR_UNSUPPORTED = 7,
  HEARTH_ERROR_CONTEXT_OVERFLOW = 8,
  HEARTH_ERROR_RESOURCE_EXHAUSTED = 9,
  HEARTH_ERROR_NUMERICAL = 10,
  HEARTH_ERROR_IO = 11,
  HEARTH_ERROR_PROTOCOL = 12,
  HEARTH_ERROR_UNAVAILABLE = 13,  // No daemon, or it went away: see hearth_client_reconnect.
  HEARTH_ERROR_DEADLINE = 100,    // From hearth_run only. A stream has a finish reason for this.
  HEARTH_ERROR_TIMEOUT = 101,
  HEARTH_ERROR_INTERRUPTED = 102
} hearth_code;

// Returns the message of this thread's latest failed call. It is valid until this thread's next
// failure.
const char* hearth_last_error(void);

const char* hearth_version(void);

// ---- Clients. Each call blocks until the daemon has answered.

typedef struct hearth_client hearth_client;

// If `socket_path` is NULL or empty, uses the socket that HEARTH_SOCKET names. Without that
// variable, it tries the user's daemon and then the system's.
hearth_code hearth_connect(const char* socket_path, hearth_client** client);

// Like hearth_connect, but limits each wait for the daemon, including the wait to connect, to
// `timeout_ms`. 0 means no limit. A wait that exceeds the limit fails with HEARTH_ERROR_TIMEOUT. A
// stream can still be read after a timeout; any other request is cancelled. If a request had been
// only partly sent, the client must reconnect.
hearth_code hearth_connect_with_timeout(const char* socket_path, uint32_t timeout_ms,
                                        hearth_client** client);
hearth_code hearth_client_set_timeout(hearth_client* client, uint32_t timeout_ms);

// Connects on behalf of user `uid`, a member of `groups`. The connection has that user's access
// rights, fair shares, caches and conversations, but cannot change the registry. This is for
// gateways: unless the calling user is in the daemon's trusted_gateways, it fails with
// HEARTH_ERROR_PERMISSION_DENIED.
hearth_code hearth_connect_for_user(const char* socket_path, uint32_t uid, const uint32_t* groups,
                                    size_t group_count, hearth_client** client);

// Makes the client's current wait, or else its next one, fail with HEARTH_ERROR_INTERRUPTED. The
// effect on the request is that of a timeout. Safe from any thread and from a signal handler.
void hearth_client_interrupt(hearth_client* client);

// Connects again with the original arguments. Streams that were open fail. The descriptor from
// hearth_client_descriptor stays the same.
hearth_code hearth_client_reconnect(hearth_client* client);

// The connection closes once the client's streams are freed too.
void hearth_client_free(hearth_client* client);

// The figures of one app. An app is a uid together with a program's name.
typedef struct hearth_app_status {
  uint32_t uid;
  const char* name;
  uint32_t queued_requests;  // Waiting for memory.
  uint32_t running_requests;
  uint32_t paused_requests;  // Their client is not reading, or their memory was taken away.
  uint64_t kv_bytes;         // The KV that the open requests hold.
  // The members below are totals over the requests that have finished since the daemon started.
  uint64_t finished_requests;
  uint64_t prompt_tokens;
  uint64_t cached_tokens;
  uint64_t generated_tokens;
  double prefill_seconds;   // Spent on prompt tokens that were not cached.
  uint64_t decoded_tokens;  // Generated tokens, not counting each request's first.
  double decode_seconds;
  uint64_t draft_guesses;  // As in hearth_finish.
  uint64_t draft_hits;
} hearth_app_status;

typedef struct hearth_model_device {
  const char* model;
  const char* device;  // "cpu", or the GPU's name.
  const char* why;
  bool gpu_failed;  // It is on the CPU because the GPU was lost, or answered wrongly.
} hearth_model_device;

typedef struct hearth_daemon_status {
  const char* version;
  const char* socket_path;
  const char* kernel_set;
  uint32_t pid;
  uint32_t threads;
  const char* const* loaded_models;
  size_t loaded_model_count;
  uint64_t kv_bytes;
  uint64_t memory_budget_bytes;
  uint64_t private_memory_bytes;
  // These three are totals over `apps`. Active requests include the paused and the queued ones.
  uint32_t active_requests;
  uint32_t paused_requests;
  uint32_t queued_requests;
  uint64_t model_bytes;  // The loaded packages. The budget counts this plus private_memory_bytes.
  uint64_t tensor_bytes;
  uint64_t snapshot_bytes;  // Saved KV, on disk.
  // The caller's apps. Root and the daemon's user get every user's.
  const hearth_app_status* const* apps;
  size_t app_count;
  uint64_t snapshot_written_bytes;  // Saved KV written since the daemon started.
  uint64_t request_bytes;           // Memory of open requests, apart from their KV and tensors.
  const hearth_model_device* const* devices;  // One for each of `loaded_models`.
  size_t device_count;
  // A GPU's memory for KV and buffers, and for weights beyond `model_bytes`. The budget counts it.
  uint64_t gpu_bytes;
} hearth_daemon_status;

hearth_code hearth_get_status(hearth_client* client, const hearth_daemon_status** status);

// Element types, numbered as in ONNX. A bool takes one byte.
typedef enum hearth_type {
  HEARTH_FLOAT32 = 1,
  HEARTH_UINT8 = 2,
  HEARTH_INT8 = 3,
  HEARTH_UINT16 = 4,
  HEARTH_INT16 = 5,
  HEARTH_INT32 = 6,
  HEARTH_INT64 = 7,
  HEARTH_BOOL = 9,
  HEARTH_FLOAT16 = 10,
  HEARTH_FLOAT64 = 11,
  HEARTH_UINT32 = 12,
  HEARTH_UINT64 = 13,
  HEARTH_BFLOAT16 = 16
} hearth_type;

typedef struct hearth_tensor {
  const char* name;
  hearth_type type;
  const int64_t* shape;
  size_t rank;
  const void* data;  // Row-major, and aligned for its type.
  size_t bytes;
} hearth_tensor;

typedef struct hearth_model_info {
  const char* name;
  const char* content_hash;
  const char* quantization;
  const char* kv_type;
  int64_t added_unix_seconds;
  uint64_t file_bytes;
  uint64_t parameters;
  uint32_t format_version;
  uint32_t vocabulary_size;
  uint32_t context_length;
  uint32_t layers;
  bool has_tokenizer;
  bool has_chat_template;
  // The sampling defaults, which apply unless a request sets its own values.
  float temperature;
  int32_t top_k;
  float top_p;
  float min_p;
  float repetition_penalty;
  const int32_t* end_tokens;
  size_t end_token_count;
  // The graph's inputs and outputs, for hearth_run. A fused decoder has none. The tensors have no
  // data, and a dimension of -1 can have any size. An output has only its name, and its type if
  // that is known.
  const hearth_tensor* const* inputs;
  size_t input_count;
  const hearth_tensor* const* outputs;
  size_t output_count;
  uint32_t version;  // Counts from 1. It is 0 for a read-only model.
  bool read_only;    // Whether the model is served from the daemon's model_dir.
  bool transcribes;
  const char* const* languages;  // Language codes, if the model transcribes or speaks.
  size_t language_count;
  uint32_t embedding_width;  // 0 unless the model embeds text.
  const char* base;          // For an adapter, the name of its base. Otherwise empty.
  // The draft model that the daemon's settings name, and why it is not used. Either may be empty.
  const char* draft;
  const char* draft_refusal;
  // Any of "generate", "embed", "rerank", "transcribe" and "speak". If there is none, the model
  // only runs on tensors, and `why_no_task` may give the reason.
  const char* const* tasks;
  size_t task_count;
  const char* why_no_task;
  bool takes_pictures;              // In the messages of a chat.
  const char* const* prompt_names;  // For hearth_request_set_prompt_name.
  size_t prompt_name_count;
  const char* const* voices;  // For hearth_request_set_voice. The first is the default.
  size_t voice_count;
  uint32_t sample_rate;  // Of the sound that it speaks, or 0.
} hearth_model_info;

// Adds the package at `path` as the newest version of `name`. The daemon copies and verifies it.
// The calling process opens the file, so the daemon needs no access to the path. `model` may be
// NULL.
hearth_code hearth_add_model(hearth_client* client, const char* name, const char* path,
                             const hearth_model_info** model);
hearth_code hearth_show_model(hearth_client* client, const char* name,
                              const hearth_model_info** model);
// Returns an array of `count` pointers, sorted by name.
hearth_code hearth_list_models(hearth_client* client, const hearth_model_info* const** models,
                               size_t* count);
hearth_code hearth_remove_model(hearth_client* client, const char* name);
// Deletes the newest version, and returns the version before it. `model` may be NULL.
hearth_code hearth_roll_back_model(hearth_client* client, const char* name,
                                   const hearth_model_info** model);

// Verifies the stored package against its hash. If the converter stored known answers in the
// package, it also runs the model and compares the results with them, and sets `had_answers`, which
// may be NULL.
hearth_code hearth_check_model(hearth_client* client, const char* name, bool* had_answers);
// Checks the daemon's databases, and that every registered package is present.
hearth_code hearth_check_registry(hearth_client* client);

// Returns the token ids that the model would get for this text from hearth_request_set_text.
hearth_code hearth_tokenize(hearth_client* client, const char* model, const char* text, size_t size,
                            const int32_t** tokens, size_t* count);

// ---- The calling user's conversations. A change first waits for the turns that were sent before.

typedef struct hearth_tool_call {
  const char* id;
  const char* name;
  const char* arguments;  // A JSON object.
} hearth_tool_call;

// A picture of a stored message, as hearth_request_add_picture describes it, without its pixels.
typedef struct hearth_picture {
  uint32_t width;
  uint32_t height;
  size_t position;
  uint32_t max_tiles;
} hearth_picture;

typedef struct hearth_message {
  const char* role;  // In a conversation of raw text or token ids, "input" or "answer".
  const char* content;
  size_t content_size;
  const hearth_tool_call* const* tool_calls;
  size_t tool_call_count;
  const char* tool_call_id;
  const char* reasoning;
  size_t reasoning_size;
  const hearth_picture* const* pictures;
  size_t picture_count;
} hearth_message;

typedef struct hearth_conversation {
  const char* model;
  const char* id;
  uint32_t turns;
  uint32_t context_tokens;
  int64_t updated_unix_seconds;
  // Set only by hearth_show_conversation. Messages that were dropped from the context are left out.
  const hearth_message* const* messages;
  size_t message_count;
} hearth_conversation;

// Returns an array of `count` pointers, sorted by model and id. A NULL `model` means every model.
hearth_code hearth_list_conversations(hearth_client* client, const char* model,
                                      const hearth_conversation* const** conversations,
                                      size_t* count);
hearth_code hearth_show_conversation(hearth_client* client, const char* model, const char* id,
                                     const hearth_conversation** conversation);
// Copies the finished turns to a new conversation, `new_id`, which shares their KV with the
// original. `conversation` may be NULL.
hearth_code hearth_fork_conversation(hearth_client* client, const char* model, const char* id,
                                     const char* new_id, const hearth_conversation** conversation);
// Keeps the first `turns` turns and erases the rest. A negative `turns` erases that many turns from
// the end. `conversation` may be NULL.
hearth_code hearth_rewind_conversation(hearth_client* client, const char* model, const char* id,
                                       int32_t turns, const hearth_conversation** conversation);
hearth_code hearth_delete_conversation(hearth_client* client, const char* model, const char* id);

// Cancels a user's generations, and erases all of that user's conversations and cached prompts. A
// NULL `uid` means the calling user; only root may name another. As after a rewind or a delete, no
// file of the daemon then holds the erased text or its KV.
hearth_code hearth_forget(hearth_client* client, const uint32_t* uid);

// ---- Backups of the registry and of every user's conversations, for root and the daemon's user.

typedef struct hearth_backup_contents {
  uint64_t models;
  uint64_t conversations;
  uint64_t file_bytes;
} hearth_backup_contents;

// The daemon writes the backup to `file` and syncs it. `file` must be an empty regular file that is
// open for writing. After a failure it holds a partial backup, which a restore refuses. `contents`
// may be NULL.
hearth_code hearth_back_up(hearth_client* client, int file,
                           const hearth_backup_contents** contents);

typedef struct hearth_replaced {
  const char* model;
  const char* conversation;  // NULL if the model itself was replaced.
  uint32_t uid;              // The conversation's owner.
} hearth_replaced;

// `replaced` is valid until the callback returns. The callback must not use the client.
typedef void (*hearth_on_replaced)(const hearth_replaced* replaced, void* context);

// Verifies the backup, and then stores everything in it. Models and conversations that are not in
// the backup are kept. One that has the same name as in the backup but differs is replaced, and
// reported to `on_replaced`. Both `on_replaced` and `contents` may be NULL.
hearth_code hearth_restore(hearth_client* client, int file, hearth_on_replaced on_replaced,
                           void* context, const hearth_backup_contents** contents);

// ---- Requests. The daemon validates the values, so hearth_stream_next reports a bad one.

typedef struct hearth_request hearth_request;

typedef enum hearth_priority {
  HEARTH_PRIORITY_INTERACTIVE = 1,
  HEARTH_PRIORITY_NORMAL = 2,
  HEARTH_PRIORITY_BACKGROUND = 3
} hearth_priority;

hearth_code hearth_request_new(const char* model, hearth_request** request);
void hearth_request_free(hearth_request* request);

// A request's input is raw text, token ids or chat messages. Setting one kind discards the others.
// Text is UTF-8. The text of a special token becomes that token in raw text, but never in a
// message.
hearth_code hearth_request_set_text(hearth_request* request, const char* text, size_t size);
hearth_code hearth_request_set_tokens(hearth_request* request, const int32_t* tokens, size_t count);
hearth_code hearth_request_add_message(hearth_request* request, const char* role,
                                       const char* content, size_t size);
// For a chat: a JSON object of additional variables for the chat template.
hearth_code hearth_request_set_template_variables(hearth_request* request, const char* json);

// For a chat: the tools that the model may call, as a JSON array of functions in OpenAI's format.
typedef enum hearth_tool_choice {
  HEARTH_TOOLS_AUTO = 1,
  HEARTH_TOOLS_NONE = 2,
  HEARTH_TOOLS_REQUIRED = 3  // The answer is one call, with arguments that fit the tool.
} hearth_tool_choice;
hearth_code hearth_request_set_tools(hearth_request* request, const char* json);
// `name` is the tool that must be called, or NULL for any tool.
hearth_code hearth_request_set_tool_choice(hearth_request* request, hearth_tool_choice choice,
                                           const char* name);
// These three apply to the message that was added last. Tool calls and reasoning belong to an
// assistant message, and a tool call id to a tool message. The chat template decides whether
// earlier reasoning is included in the prompt.
hearth_code hearth_request_add_tool_call(hearth_request* request, const char* id, const char* name,
                                         const char* arguments);
hearth_code hearth_request_set_tool_call_id(hearth_request* request, const char* id);
hearth_code hearth_request_set_reasoning(hearth_request* request, const char* text, size_t size);

// Adds a picture to the message that was added last. `rgb` has a red, a green and a blue byte for
// each of at most 16,777,216 pixels, in rows from the top, without padding. The picture stands
// before byte `position` of the message's content; add pictures in that order. The daemon resizes
// it and cuts it into at most `max_tiles` tiles, or for 0, as many as the model's processor makes.
hearth_code hearth_request_add_picture(hearth_request* request, uint32_t width, uint32_t height,
                                       const void* rgb, size_t bytes, size_t position,
                                       uint32_t max_tiles);

// For a chat whose last message is the assistant's: the answer goes on from that message's text.
hearth_code hearth_request_set_continue_last(hearth_request* request, bool enabled);
// For a chat: after this many tokens of reasoning, the daemon closes it, and the model answers.
hearth_code hearth_request_set_reasoning_budget(hearth_request* request, int32_t tokens);
// Asks for each event's `tool_call_parts`.
hearth_code hearth_request_set_stream_tool_calls(hearth_request* request, bool enabled);

// Counts the tokens of the request's input, not including a conversation's earlier turns.
hearth_code hearth_count_tokens(hearth_client* client, const hearth_request* request,
                                size_t* count);

// Constrains the answer to JSON that fits the schema ("{}" allows any JSON), to a regular
// expression, or to one of the choices. A request can have only one of the three.
hearth_code hearth_request_set_pattern(hearth_request* request, const char* pattern, size_t size);
hearth_code hearth_request_set_json_schema(hearth_request* request, const char* json, size_t size);
hearth_code hearth_request_add_choice(hearth_request* request, const char* text, size_t size);

// Makes the request a turn of the calling user's conversation `id` with this model. A chat then
// needs only its new messages. The input and the answer are on disk before the finish is sent.
hearth_code hearth_request_set_conversation(hearth_request* request, const char* id);
// If the prompt leaves no room for an answer in the context, drops the oldest turns instead of
// failing.
hearth_code hearth_request_set_drop_oldest_turns(hearth_request* request, bool enabled);
// Ends the request this long after the daemon receives it, with whatever it has produced so far.
hearth_code hearth_request_set_deadline_ms(hearth_request* request, uint32_t milliseconds);

hearth_code hearth_request_set_max_tokens(hearth_request* request, int32_t max_tokens);
hearth_code hearth_request_add_stop(hearth_request* request, const char* text, size_t size);
hearth_code hearth_request_set_temperature(hearth_request* request, float temperature);
hearth_code hearth_request_set_top_k(hearth_request* request, int32_t top_k);
hearth_code hearth_request_set_top_p(hearth_request* request, float top_p);
hearth_code hearth_request_set_min_p(hearth_request* request, float min_p);
hearth_code hearth_request_set_repetition_penalty(hearth_request* request, float penalty);
hearth_code hearth_request_set_presence_penalty(hearth_request* request, float penalty);
hearth_code hearth_request_set_frequency_penalty(hearth_request* request, float penalty);
// `bias` is from -100 to 100.
hearth_code hearth_request_set_logit_bias(hearth_request* request, int32_t token, float bias);
// Requests each token's log probability, and those of the `top` (0 to 20) likeliest tokens.
hearth_code hearth_request_set_logprobs(hearth_request* request, int32_t top);
hearth_code hearth_request_set_seed(hearth_request* request, uint64_t seed);
hearth_code hearth_request_set_priority(hearth_request* request, hearth_priority priority);
hearth_code hearth_request_set_speculation(hearth_request* request, bool enabled);
// Marks the request as asking for another answer to the previous request's prompt. The prompt then
// does not count as sent twice, which would allow its KV to be written to disk.
hearth_code hearth_request_set_same_prompt(hearth_request* request, bool enabled);

// ---- Graphs. hearth_run uses only a request's model, priority, deadline and inputs.

// Replaces any input of the same name. The daemon converts the data if the graph takes another
// float type, or an integer type that can hold the values.
hearth_code hearth_request_set_input(hearth_request* request, const char* name, hearth_type type,
                                     const int64_t* shape, size_t rank, const void* data,
                                     size_t bytes);

// Blocks until the graph has run. Returns an array of `count` pointers, in the graph's order.
hearth_code hearth_run(hearth_client* client, const hearth_request* request,
                       const hearth_tensor* const** outputs, size_t* count);

// ---- Streams. A client may have several open.

typedef struct hearth_stream hearth_stream;

typedef enum hearth_finish_reason {
  HEARTH_FINISH_STOP = 1,    // An end token or a stop string.
  HEARTH_FINISH_LENGTH = 2,  // The token limit or the end of the context.
  HEARTH_FINISH_CANCELLED = 3,
  HEARTH_FINISH_DEADLINE = 4,
  HEARTH_FINISH_TOOL_CALLS = 5
} hearth_finish_reason;

typedef struct hearth_finish {
  hearth_finish_reason reason;
  uint32_t prompt_tokens;
  uint32_t cached_tokens;  // The prompt tokens whose KV was cached, and so not computed again.
  uint32_t generated_tokens;
  double first_token_ms;
  double decode_tokens_per_second;
  uint64_t seed;            // Setting this seed on the same request repeats the answer.
  uint32_t dropped_turns;   // Turns that this request dropped from the context.
  uint32_t dropped_tokens;  // The tokens of those turns, or those cut from long texts to embed.
  // For a transcription. The language is empty if none was given and no speech was heard.
  const char* language;
  double audio_seconds;  // Heard, or spoken.
  // The draft model's guesses that were checked, and those of them that were right.
  uint32_t draft_guesses;
  uint32_t draft_hits;
  const char* stop_string;  // The one that ended the answer, or empty.
  uint32_t encoded_tiles;   // Tiles of pictures that were not cached, and so had to be encoded.
} hearth_finish;

typedef struct hearth_word {
  const char* text;  // A segment's words add up to its text, with its spaces.
  double start_seconds;
  double end_seconds;
  float probability;
} hearth_word;

typedef struct hearth_segment {
  double start_seconds;
  double end_seconds;
  const char* language;
  // Of the audio window, of up to 30 seconds, that the segment was heard in.
  double window_start_seconds;
  float mean_logprob;  // Of its tokens.
  float no_speech_probability;
  float temperature;                // Above 0 if it was decoded again, after a loop.
  const hearth_word* const* words;  // If requested.
  size_t word_count;
} hearth_segment;

// A token's log probability under the model's own distribution, before any bias, penalty,
// temperature or constraint.
typedef struct hearth_logprob {
  int32_t token;
  const char* text;  // May be only part of a UTF-8 character.
  size_t text_size;
  float logprob;
  const struct hearth_logprob* const* top;
  size_t top_count;
} hearth_logprob;

typedef struct hearth_embedding {
  size_t index;  // The position of the text in the request.
  const float* values;
  size_t count;
  uint32_t dropped_tokens;  // Tokens that were cut from the text.
} hearth_embedding;

typedef struct hearth_score {
  size_t index;             // The position of the document in the request.
  float value;              // Higher is more relevant.
  uint32_t dropped_tokens;  // Tokens that were cut from the query and the document.
} hearth_score;

typedef struct hearth_sound {
  const int16_t* samples;  // One channel.
  size_t count;
  uint32_t sample_rate;
  const char* text;  // The sentence, in the first of its events. Otherwise empty.
} hearth_sound;

typedef struct hearth_event {
  const char* text;  // Whole UTF-8 characters, followed by a NUL. May be empty.
  size_t text_size;
  const int32_t* tokens;
  size_t token_count;
  const hearth_finish* finish;  // Set on the last event only, which has no text or tokens.
  // For a transcription. An event has one whole segment, or else only reports progress.
  const hearth_segment* segment;
  double transcribed_seconds;
  // For a chat. Reasoning and tool calls are not part of `text`, and a call is never split.
  const char* reasoning;
  size_t reasoning_size;
  const hearth_tool_call* const* tool_calls;
  size_t tool_call_count;
  const hearth_logprob* const* logprobs;  // One for each token, if requested.
  size_t logprob_count;
  const hearth_embedding* embedding;
  // If requested, the next pieces of calls. Those with one id add up to that call's arguments. The
  // whole call comes in `tool_calls` too, unless the answer ends before it does.
  const hearth_tool_call* const* tool_call_parts;
  size_t tool_call_part_count;
  const hearth_score* score;
  const hearth_sound* sound;
} hearth_event;

// Sends the request and returns without waiting for the daemon's answer.
hearth_code hearth_generate(hearth_client* client, const hearth_request* request,
                            hearth_stream** stream);

// Blocks until the next event. The stream ends with an event that has `finish`, or with an error
// other than a timeout or an interrupt.
hearth_code hearth_stream_next(hearth_stream* stream, const hearth_event** event);

// Cancels the request. Safe from any thread and from a signal handler, until the stream is freed.
// The cancel is sent by the call that is currently waiting on this client, or else by the next
// call. Keep reading the stream to get its finish.
void hearth_stream_cancel(hearth_stream* stream);

// Cancels the request if it is still running.
void hearth_stream_free(hearth_stream* stream);

// ---- Embeddings. hearth_embed uses only a request's model, priority, deadline and the following.

hearth_code hearth_request_add_text_to_embed(hearth_request* request, const char* text,
                                             size_t size);
// By default a text that is too long is truncated. If that is disabled, the request fails with
// HEARTH_ERROR_CONTEXT_OVERFLOW.
hearth_code hearth_request_set_truncate(hearth_request* request, bool enabled);
// The model's prompt to put before each text: one of its `prompt_names`, or "query" or "document",
// which any model takes. The default is the model's default prompt, if it has one.
hearth_code hearth_request_set_prompt_name(hearth_request* request, const char* name);
// The stream has one event with an `embedding` for each text, in any order, and then a finish.
hearth_code hearth_embed(hearth_client* client, const hearth_request* request,
                         hearth_stream** stream);

// ---- Reranking. hearth_rerank uses only a request's model, priority, deadline, truncation and the
// following.

hearth_code hearth_request_set_query(hearth_request* request, const char* text, size_t size);
hearth_code hearth_request_add_document(hearth_request* request, const char* text, size_t size);
// The stream has one event with a `score` for each document, in any order, and then a finish.
hearth_code hearth_rerank(hearth_client* client, const hearth_request* request,
                          hearth_stream** stream);

// ---- Speech. hearth_transcribe uses only a request's model, priority, deadline and the following.

// A language code such as "en" or "pt-BR", or "auto" to detect the language. The default is the
// model's own default, or else "auto".
hearth_code hearth_request_set_language(hearth_request* request, const char* code);
// Translates the speech into English.
hearth_code hearth_request_set_translate(hearth_request* request, bool enabled);
// Text that the model treats as preceding each 30 seconds of audio. Use it to show how names and
// terms should be spelled.
hearth_code hearth_request_set_initial_prompt(hearth_request* request, const char* text,
                                              size_t size);
// Without timestamps, a clip of up to 30 seconds is one segment.
hearth_code hearth_request_set_timestamps(hearth_request* request, bool enabled);
// Transcribes at each pause in the speech, instead of waiting for 30 seconds of audio. That takes
// more computation.
hearth_code hearth_request_set_live(hearth_request* request, bool enabled);
// Asks for each segment's `words`.
hearth_code hearth_request_set_words(hearth_request* request, bool enabled);

// Starts a transcription of interleaved samples, which are HEARTH_INT16 or HEARTH_FLOAT32.
hearth_code hearth_transcribe(hearth_client* client, const hearth_request* request,
                              hearth_type sample_type, uint32_t sample_rate, uint32_t channels,
                              hearth_stream** stream);

// Sends audio, which may be split at any byte. Blocks while the daemon is more than a minute of
// audio behind; events that arrive meanwhile are queued in the stream. Does nothing if the request
// has already ended, in which case the stream's events give the reason.
hearth_code hearth_stream_write_audio(hearth_stream* stream, const void* samples, size_t bytes);
hearth_code hearth_stream_end_audio(hearth_stream* stream);

// ---- Speaking. hearth_speak uses only a request's model, priority, deadline, seed and these two.

// One of the model's `voices`. The default is the first.
hearth_code hearth_request_set_voice(hearth_request* request, const char* name);
// From 0.25 to 4. The default is 1.
hearth_code hearth_request_set_speed(hearth_request* request, float speed);

// The stream has one or more events with a `sound` for each sentence, and then a finish. If `text`
// is NULL, the text follows through hearth_stream_write_text, and each sentence is spoken as soon
// as it is whole.
hearth_code hearth_speak(hearth_client* client, const hearth_request* request, const char* text,
                         size_t size, hearth_stream** stream);

// Sends more UTF-8 text, which may be split at any byte. It blocks only while the daemon is a
// megabyte behind, and otherwise behaves as hearth_stream_write_audio does.
hearth_code hearth_stream_write_text(hearth_stream* stream, const char* text, size_t size);
hearth_code hearth_stream_end_text(hearth_stream* stream);

// ---- For an app's own event loop. None of these blocks.
//
// When the descriptor is readable, call hearth_client_process. After that, and after any other call
// on the client or its streams, call hearth_stream_poll on each stream until its event is NULL.

// The client owns the descriptor, so do not close it.
int hearth_client_descriptor(const hearth_client* client);
hearth_code hearth_client_process(hearth_client* client);
hearth_code hearth_stream_poll(hearth_stream* stream, const hearth_event** event);
// How many more bytes of audio or text can be written without waiting for the daemon to use them.
size_t hearth_stream_room(const hearth_stream* stream);

#ifdef __cplusplus
}
#endif

#endif  // HEARTH_H_
