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
//     fputs(event->text, stdout);
//   }
//   hearth_stream_free(stream);
//   hearth_request_free(request);
//   hearth_client_free(client);
//
// Errors. A function that can fail returns a hearth_code, and hearth_last_error() has the cause.
// Nothing here raises SIGPIPE, prints, or starts a thread.
//
// Ownership. Arguments are copied. Each handle has a _free function, which accepts NULL; handles
// may be freed in any order. A result behind a const pointer belongs to the handle that gave it,
// and lasts until the next call on that handle.
//
// Threads. A client and its streams belong to one thread at a time, as does a request; separate
// clients are independent. The exceptions are hearth_stream_cancel and hearth_client_interrupt.
//
// Compatibility. Only the library allocates the structs, and later versions add members at their
// ends. Later versions may also add values to the enums.
#ifndef HEARTH_H_
#define HEARTH_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Stands for the size of a text that ends at its first NUL.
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
  HEARTH_ERROR_DEADLINE = 100,    // Of hearth_run. A stream finishes with that reason instead.
  HEARTH_ERROR_TIMEOUT = 101,
  HEARTH_ERROR_INTERRUPTED = 102
} hearth_code;

// Why this thread's latest failed call failed. It lasts until this thread's next failure.
const char* hearth_last_error(void);

const char* hearth_version(void);

// ---- Clients. Each call blocks until the daemon has answered.

typedef struct hearth_client hearth_client;

// With a NULL or empty `socket_path`: HEARTH_SOCKET, then the user's daemon, then the system's.
hearth_code hearth_connect(const char* socket_path, hearth_client** client);

// Likewise, but each wait for the daemon, from this one on, lasts at most so long. 0 is for ever.
// After a timeout, a stream may be read on, and any other request is cancelled. If the daemon had
// not taken all of a request, the client must reconnect.
hearth_code hearth_connect_with_timeout(const char* socket_path, uint32_t timeout_ms,
                                        hearth_client** client);
hearth_code hearth_client_set_timeout(hearth_client* client, uint32_t timeout_ms);

// For a gateway whose user is among the daemon's trusted_gateways: the connection is that of `uid`,
// a member of `groups`, with that user's access, shares, caches and conversations. It cannot change
// the registry. Any other caller gets HEARTH_ERROR_PERMISSION_DENIED.
hearth_code hearth_connect_for_user(const char* socket_path, uint32_t uid, const uint32_t* groups,
                                    size_t group_count, hearth_client** client);

// Ends the client's current wait, or else its next, as a timeout would. Safe from any thread and
// from a signal handler.
void hearth_client_interrupt(hearth_client* client);

// Connects again, as at first. Streams that were open fail; the client's descriptor stays.
hearth_code hearth_client_reconnect(hearth_client* client);

// The connection closes once the client's streams are freed too.
void hearth_client_free(hearth_client* client);

// An app is a uid and a program's name.
typedef struct hearth_app_status {
  uint32_t uid;
  const char* name;
  uint32_t queued_requests;  // They wait for memory.
  uint32_t running_requests;
  uint32_t paused_requests;  // Their client is not reading, or they gave up their memory.
  uint64_t kv_bytes;         // Of those requests.
  // The rest count finished requests, since the daemon started.
  uint64_t finished_requests;
  uint64_t prompt_tokens;
  uint64_t cached_tokens;
  uint64_t generated_tokens;
  double prefill_seconds;   // For the prompt tokens that were not cached.
  uint64_t decoded_tokens;  // Those generated after each first token.
  double decode_seconds;
} hearth_app_status;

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
  // These three are the sums over `apps`. The first includes the other two.
  uint32_t active_requests;
  uint32_t paused_requests;
  uint32_t queued_requests;
  uint64_t model_bytes;  // With the private memory, what the budget counts.
  uint64_t tensor_bytes;
  uint64_t snapshot_bytes;               // On disk.
  const hearth_app_status* const* apps;  // This user's. Root and the daemon's user get everyone's.
  size_t app_count;
  uint64_t snapshot_written_bytes;  // Since the daemon started.
  uint64_t request_bytes;           // What open requests hold beside their KV and tensors.
} hearth_daemon_status;

hearth_code hearth_get_status(hearth_client* client, const hearth_daemon_status** status);

// ONNX's numbers. A bool is a byte.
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
  // What a request gets unless it sets its own.
  float temperature;
  int32_t top_k;
  float top_p;
  float min_p;
  float repetition_penalty;
  const int32_t* end_tokens;
  size_t end_token_count;
  // Of a graph for hearth_run; a fused decoder has none. They have no data, a size of -1 is
  // open, and an output has only its name, and its type if that is known.
  const hearth_tensor* const* inputs;
  size_t input_count;
  const hearth_tensor* const* outputs;
  size_t output_count;
  uint32_t version;  // From 1, or 0 if it is read-only.
  bool read_only;    // It is served from the daemon's model_dir.
  bool transcribes;
  const char* const* languages;  // Their codes, if it transcribes.
  size_t language_count;
  uint32_t embedding_width;  // 0 unless it embeds text.
} hearth_model_info;

// The daemon copies and verifies the package, and makes it that name's newest version. This process
// opens `path`, so the daemon needs no access to it. `model` may be NULL.
hearth_code hearth_add_model(hearth_client* client, const char* name, const char* path,
                             const hearth_model_info** model);
hearth_code hearth_show_model(hearth_client* client, const char* name,
                              const hearth_model_info** model);
// Gives `count` pointers, sorted by name.
hearth_code hearth_list_models(hearth_client* client, const hearth_model_info* const** models,
                               size_t* count);
hearth_code hearth_remove_model(hearth_client* client, const char* name);
// Deletes the newest version, and gives the one before. `model` may be NULL.
hearth_code hearth_roll_back_model(hearth_client* client, const char* name,
                                   const hearth_model_info** model);

// Compares the stored package with its hash, and what it computes with the answers that the
// converter stored in it, if `had_answers`. That may be NULL.
hearth_code hearth_check_model(hearth_client* client, const char* name, bool* had_answers);
// The daemon's databases, and that each package is there.
hearth_code hearth_check_registry(hearth_client* client);

// The ids that hearth_request_set_text would give the model.
hearth_code hearth_tokenize(hearth_client* client, const char* model, const char* text, size_t size,
                            const int32_t** tokens, size_t* count);

// ---- This user's conversations. A change waits for the turns that were sent before it.

typedef struct hearth_tool_call {
  const char* id;
  const char* name;
  const char* arguments;  // A JSON object.
} hearth_tool_call;

typedef struct hearth_message {
  const char* role;  // For raw text or ids, "input" or "answer".
  const char* content;
  size_t content_size;
  const hearth_tool_call* const* tool_calls;
  size_t tool_call_count;
  const char* tool_call_id;
  const char* reasoning;
  size_t reasoning_size;
} hearth_message;

typedef struct hearth_conversation {
  const char* model;
  const char* id;
  uint32_t turns;
  uint32_t context_tokens;
  int64_t updated_unix_seconds;
  // Only from hearth_show_conversation: those that have not been dropped from the context.
  const hearth_message* const* messages;
  size_t message_count;
} hearth_conversation;

// Gives `count` pointers, sorted by model and id. With a NULL `model`, those of every model.
hearth_code hearth_list_conversations(hearth_client* client, const char* model,
                                      const hearth_conversation* const** conversations,
                                      size_t* count);
hearth_code hearth_show_conversation(hearth_client* client, const char* model, const char* id,
                                     const hearth_conversation** conversation);
// Copies the finished turns to `new_id`. The two share their KV. `conversation` may be NULL.
hearth_code hearth_fork_conversation(hearth_client* client, const char* model, const char* id,
                                     const char* new_id, const hearth_conversation** conversation);
// Keeps the first `turns`, or if that is negative, takes back that many. `conversation` may be
// NULL.
hearth_code hearth_rewind_conversation(hearth_client* client, const char* model, const char* id,
                                       int32_t turns, const hearth_conversation** conversation);
hearth_code hearth_delete_conversation(hearth_client* client, const char* model, const char* id);

// Cancels a user's generations, and erases all of their conversations and cached prompts. With a
// NULL `uid` that is this user; only root may name another. As after a rewind or a delete, no file
// of the daemon then holds the text or its KV.
hearth_code hearth_forget(hearth_client* client, const uint32_t* uid);

// ---- Backups of the registry and of every user's conversations, for root and the daemon's user.

typedef struct hearth_backup_contents {
  uint64_t models;
  uint64_t conversations;
  uint64_t file_bytes;
} hearth_backup_contents;

// The daemon writes and syncs `file`, an empty regular file that is open for writing. After a
// failure it holds a part, which no restore takes. `contents` may be NULL.
hearth_code hearth_back_up(hearth_client* client, int file,
                           const hearth_backup_contents** contents);

typedef struct hearth_replaced {
  const char* model;
  const char* conversation;  // NULL if it is the model that was replaced.
  uint32_t uid;              // Of the conversation.
} hearth_replaced;

// `replaced` lasts until it returns. It must not use the client.
typedef void (*hearth_on_replaced)(const hearth_replaced* replaced, void* context);

// Verifies the backup, and then stores all that it holds. What the backup lacks stays. A model or a
// conversation of the same name is replaced if it differs, and `on_replaced` is told. That may be
// NULL, as may `contents`.
hearth_code hearth_restore(hearth_client* client, int file, hearth_on_replaced on_replaced,
                           void* context, const hearth_backup_contents** contents);

// ---- Requests. Values are checked by the daemon, so a bad one fails hearth_stream_next.

typedef struct hearth_request hearth_request;

typedef enum hearth_priority {
  HEARTH_PRIORITY_INTERACTIVE = 1,
  HEARTH_PRIORITY_NORMAL = 2,
  HEARTH_PRIORITY_BACKGROUND = 3
} hearth_priority;

hearth_code hearth_request_new(const char* model, hearth_request** request);
void hearth_request_free(hearth_request* request);

// The input is raw text, or ids, or chat messages; giving one kind discards the others. Text is
// UTF-8. Special tokens match in raw text, and never in a message.
hearth_code hearth_request_set_text(hearth_request* request, const char* text, size_t size);
hearth_code hearth_request_set_tokens(hearth_request* request, const int32_t* tokens, size_t count);
hearth_code hearth_request_add_message(hearth_request* request, const char* role,
                                       const char* content, size_t size);
// Part of a chat input: a JSON object of more variables for the template.
hearth_code hearth_request_set_template_variables(hearth_request* request, const char* json);

// Also part of a chat. The tools are OpenAI's JSON array of functions.
typedef enum hearth_tool_choice {
  HEARTH_TOOLS_AUTO = 1,
  HEARTH_TOOLS_NONE = 2,
  HEARTH_TOOLS_REQUIRED = 3  // One call, whose arguments fit the tool's parameters.
} hearth_tool_choice;
hearth_code hearth_request_set_tools(hearth_request* request, const char* json);
// `name` may be NULL. Else it is the tool that is required.
hearth_code hearth_request_set_tool_choice(hearth_request* request, hearth_tool_choice choice,
                                           const char* name);
// These three are about the message that was added last. A call's id is for a tool's, and the
// others for an assistant's. Whether earlier reasoning is rendered is up to the template.
hearth_code hearth_request_add_tool_call(hearth_request* request, const char* id, const char* name,
                                         const char* arguments);
hearth_code hearth_request_set_tool_call_id(hearth_request* request, const char* id);
hearth_code hearth_request_set_reasoning(hearth_request* request, const char* text, size_t size);

// How many tokens the input has, without any conversation's earlier ones.
hearth_code hearth_count_tokens(hearth_client* client, const hearth_request* request,
                                size_t* count);

// The answer is JSON that fits the schema, of which "{}" takes any; or else one of the choices.
hearth_code hearth_request_set_json_schema(hearth_request* request, const char* json, size_t size);
hearth_code hearth_request_add_choice(hearth_request* request, const char* text, size_t size);

// Appends the input, and then the answer, to this user's conversation `id` on the model. Both are
// on disk by the time of the finish. A chat then needs only its new messages.
hearth_code hearth_request_set_conversation(hearth_request* request, const char* id);
// If the input and an answer would not fit the context: drop the oldest turns, rather than fail.
hearth_code hearth_request_set_drop_oldest_turns(hearth_request* request, bool enabled);
// The request ends this long after the daemon gets it, with whatever it has produced.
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
// From -100 to 100.
hearth_code hearth_request_set_logit_bias(hearth_request* request, int32_t token, float bias);
// Each token then has a log probability, with those of the `top` likeliest: 0 to 20.
hearth_code hearth_request_set_logprobs(hearth_request* request, int32_t top);
hearth_code hearth_request_set_seed(hearth_request* request, uint64_t seed);
hearth_code hearth_request_set_priority(hearth_request* request, hearth_priority priority);
hearth_code hearth_request_set_speculation(hearth_request* request, bool enabled);
// It asks for one more answer to the prompt of the request before. That prompt then does not count
// as having come twice, which would let its KV be written to disk.
hearth_code hearth_request_set_same_prompt(hearth_request* request, bool enabled);

// ---- Graphs. Of a request, only the model, the priority, the deadline and the inputs count.

// Replaces any input of that name. The daemon converts it if the graph takes floats of another
// kind, or integers that can hold it.
hearth_code hearth_request_set_input(hearth_request* request, const char* name, hearth_type type,
                                     const int64_t* shape, size_t rank, const void* data,
                                     size_t bytes);

// Blocks until the graph has run. Gives `count` pointers, in the graph's order.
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
  uint32_t cached_tokens;  // Those of the prompt's tokens that were not computed again.
  uint32_t generated_tokens;
  double first_token_ms;
  double decode_tokens_per_second;
  uint64_t seed;            // Setting it repeats the answer.
  uint32_t dropped_turns;   // From the context, by this request.
  uint32_t dropped_tokens;  // Likewise, or from long texts to embed.
  // Of a transcription. The language is empty if none was given and no speech was heard.
  const char* language;
  double audio_seconds;
} hearth_finish;

typedef struct hearth_segment {
  double start_seconds;
  double end_seconds;
  const char* language;
} hearth_segment;

// Under the model's own distribution, before any bias, penalty, temperature or constraint.
typedef struct hearth_logprob {
  int32_t token;
  const char* text;  // May be part of a character.
  size_t text_size;
  float logprob;
  const struct hearth_logprob* const* top;
  size_t top_count;
} hearth_logprob;

typedef struct hearth_embedding {
  size_t index;  // Of its text.
  const float* values;
  size_t count;
  uint32_t dropped_tokens;  // What was cut from its text.
} hearth_embedding;

typedef struct hearth_event {
  const char* text;  // Whole UTF-8 characters, followed by a NUL. May be empty.
  size_t text_size;
  const int32_t* tokens;
  size_t token_count;
  const hearth_finish* finish;  // Set on the last event only, which has no text or tokens.
  // Of a transcription, where an event has one whole segment, or else only says how far it is.
  const hearth_segment* segment;
  double transcribed_seconds;
  // Of a chat. Neither is part of the text, and a call comes whole.
  const char* reasoning;
  size_t reasoning_size;
  const hearth_tool_call* const* tool_calls;
  size_t tool_call_count;
  const hearth_logprob* const* logprobs;  // One for each token, if they were asked for.
  size_t logprob_count;
  const hearth_embedding* embedding;
} hearth_event;

// Sends the request and returns without waiting for the daemon's answer.
hearth_code hearth_generate(hearth_client* client, const hearth_request* request,
                            hearth_stream** stream);

// Blocks until the next event. The stream has ended after an error or an event with `finish`.
hearth_code hearth_stream_next(hearth_stream* stream, const hearth_event** event);

// Safe from any thread and from a signal handler, until the stream is freed. The daemon is told by
// the call that is waiting on this client, or else by the next one. Read on to get the finish.
void hearth_stream_cancel(hearth_stream* stream);

// Cancels the request if it is still running.
void hearth_stream_free(hearth_stream* stream);

// ---- Embeddings. Of a request, only the model, the priority, the deadline and these texts count.

hearth_code hearth_request_add_text_to_embed(hearth_request* request, const char* text,
                                             size_t size);
// By default a text that is too long is cut. Else it fails with HEARTH_ERROR_CONTEXT_OVERFLOW.
hearth_code hearth_request_set_truncate(hearth_request* request, bool enabled);
// The stream has an event with an `embedding` for each text, in no order, and then a finish.
hearth_code hearth_embed(hearth_client* client, const hearth_request* request,
                         hearth_stream** stream);

// ---- Speech. Of a request, only the model, the priority, the deadline and the following count.

// A code such as "en" or "pt-BR", or "auto" to detect it. The default is the model's, or else
// "auto".
hearth_code hearth_request_set_language(hearth_request* request, const char* code);
// Into English.
hearth_code hearth_request_set_translate(hearth_request* request, bool enabled);
// Text that is taken to come before each 30 seconds: names and terms, spelled as they should be.
hearth_code hearth_request_set_initial_prompt(hearth_request* request, const char* text,
                                              size_t size);
// Without them, a clip of up to 30 seconds is one segment.
hearth_code hearth_request_set_timestamps(hearth_request* request, bool enabled);
// Transcribe at each pause, rather than wait for 30 seconds of audio. It costs more computing.
hearth_code hearth_request_set_live(hearth_request* request, bool enabled);

// Starts a transcription of interleaved samples, which are HEARTH_INT16 or HEARTH_FLOAT32.
hearth_code hearth_transcribe(hearth_client* client, const hearth_request* request,
                              hearth_type sample_type, uint32_t sample_rate, uint32_t channels,
                              hearth_stream** stream);

// The audio may be cut anywhere. It blocks while the daemon is over a minute of audio behind, and
// events then wait in the stream. It does nothing if the stream has ended, and an event says why.
hearth_code hearth_stream_write_audio(hearth_stream* stream, const void* samples, size_t bytes);
hearth_code hearth_stream_end_audio(hearth_stream* stream);

// ---- For an app's own event loop. None of these blocks.
//
// When the descriptor is readable, call hearth_client_process. After that, and after any other call
// on the client or its streams, take the events of each stream until it gives NULL.

// It belongs to the client.
int hearth_client_descriptor(const hearth_client* client);
hearth_code hearth_client_process(hearth_client* client);
hearth_code hearth_stream_poll(hearth_stream* stream, const hearth_event** event);

#ifdef __cplusplus
}
#endif

#endif  // HEARTH_H_
