// Uses libhearth from C, as an app would: c_client_check SOCKET MODEL PACKAGE.
// MODEL is a registered chat model; PACKAGE is any package. Exits 0 if every check holds.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ipc/client/hearth.h"

#define CHECK(condition) Check(condition, #condition, __LINE__)
#define MUST(call) CHECK((call) == HEARTH_OK)

static void Check(bool holds, const char* condition, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s (last error: %s)\n", line, condition, hearth_last_error());
  exit(1);
}

typedef struct {
  char text[4096];
  size_t token_count;
  hearth_finish finish;
} Answer;

static Answer ReadToEnd(hearth_stream* stream) {
  Answer answer = {0};
  const hearth_event* event = NULL;
  do {
    MUST(hearth_stream_next(stream, &event));
    CHECK(strlen(event->text) == event->text_size);
    strncat(answer.text, event->text, sizeof answer.text - strlen(answer.text) - 1);
    answer.token_count += event->token_count;
  } while (event->finish == NULL);
  answer.finish = *event->finish;
  CHECK(answer.finish.generated_tokens == answer.token_count);
  CHECK(hearth_stream_next(stream, &event) == HEARTH_ERROR_INVALID_ARGUMENT);
  hearth_stream_free(stream);
  return answer;
}

static hearth_stream* Continue(hearth_client* client, const char* model, const char* text,
                               int32_t max_tokens) {
  hearth_request* request = NULL;
  hearth_stream* stream = NULL;
  MUST(hearth_request_new(model, &request));
  MUST(hearth_request_set_text(request, text, HEARTH_NUL_TERMINATED));
  MUST(hearth_request_set_temperature(request, 0));
  MUST(hearth_request_set_max_tokens(request, max_tokens));
  MUST(hearth_generate(client, request, &stream));
  hearth_request_free(request);
  return stream;
}

static void CheckRegistry(hearth_client* client, const char* package) {
  const hearth_model_info* model = NULL;
  const hearth_model_info* const* models = NULL;
  size_t count = 0;
  MUST(hearth_add_model(client, "!first", package, &model));
  CHECK(strlen(model->content_hash) == 32 && model->context_length > 0);
  MUST(hearth_list_models(client, &models, &count));
  CHECK(count >= 2 && strcmp(models[0]->name, "!first") == 0);
  MUST(hearth_remove_model(client, "!first"));
  CHECK(hearth_show_model(client, "!first", &model) == HEARTH_ERROR_NOT_FOUND);
  CHECK(strstr(hearth_last_error(), "!first") != NULL);
  CHECK(hearth_show_model(client, NULL, &model) == HEARTH_ERROR_INVALID_ARGUMENT);
}

static void CheckStreamsShareAConnection(hearth_client* client, const char* model) {
  const Answer alone = ReadToEnd(Continue(client, model, "The capital of France is", 8));
  CHECK(strstr(alone.text, "Paris") != NULL);

  hearth_stream* first = Continue(client, model, "The capital of France is", 8);
  hearth_stream* second = Continue(client, model, "The capital of Japan is", 8);
  const int32_t* tokens = NULL;
  size_t count = 0;
  MUST(hearth_tokenize(client, model, "The capital of France is, or was", 24, &tokens, &count));
  CHECK(count == alone.finish.prompt_tokens);
  CHECK(strstr(ReadToEnd(second).text, "Tokyo") != NULL);
  CHECK(strcmp(ReadToEnd(first).text, alone.text) == 0);
}

static void* Cancel(void* stream) {
  hearth_stream_cancel(stream);
  return NULL;
}

static void CheckCancelFromAnotherThread(hearth_client* client, const char* model) {
  hearth_stream* stream = Continue(client, model, "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11,", 8000);
  const hearth_event* event = NULL;
  MUST(hearth_stream_next(stream, &event));
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, Cancel, stream) == 0);
  while (event->finish == NULL) MUST(hearth_stream_next(stream, &event));
  CHECK(event->finish->reason == HEARTH_FINISH_CANCELLED);
  CHECK(pthread_join(thread, NULL) == 0);
  hearth_stream_free(stream);
}

int main(int argc, char** argv) {
  CHECK(argc == 4);
  hearth_client* client = NULL;
  MUST(hearth_connect(argv[1], &client));
  CheckRegistry(client, argv[3]);
  CheckStreamsShareAConnection(client, argv[2]);
  CheckCancelFromAnotherThread(client, argv[2]);

  // An abandoned stream does not disturb the next, and a stream may outlive its client.
  hearth_stream_free(Continue(client, argv[2], "1, 2, 3, 4, 5, 6,", 8000));
  hearth_stream* orphan = Continue(client, argv[2], "One, two,", 3);
  hearth_client_free(client);
  CHECK(ReadToEnd(orphan).finish.reason == HEARTH_FINISH_LENGTH);
  return 0;
}
