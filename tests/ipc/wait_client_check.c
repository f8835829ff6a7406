// Timeouts, interrupts and reconnecting. It prints what the test is to do to the daemon, and waits
// for a line.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "ipc/client/hearth.h"

#define EXPECT(code, call)                                           \
  do {                                                               \
    if ((call) == (code)) break;                                     \
    fprintf(stderr, "line %d: %s\n", __LINE__, hearth_last_error()); \
    exit(1);                                                         \
  } while (false)

static void* Interrupt(void* client) {
  hearth_client_interrupt(client);
  return NULL;
}

static void AwaitTest(const char* what) {
  puts(what);
  fflush(stdout);
  EXPECT('\n', getchar());
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  hearth_client *client = NULL, *second = NULL;
  hearth_request* request = NULL;
  hearth_stream *stream = NULL, *lost = NULL;
  const hearth_daemon_status* status = NULL;
  const hearth_event* event = NULL;
  EXPECT(HEARTH_OK, hearth_connect(argv[1], &client));
  EXPECT(HEARTH_OK, hearth_request_new("tiny", &request));
  EXPECT(HEARTH_OK, hearth_request_set_text(request, "Hello", HEARTH_NUL_TERMINATED));
  EXPECT(HEARTH_OK, hearth_request_set_max_tokens(request, 3));

  AwaitTest("stop");
  EXPECT(HEARTH_ERROR_TIMEOUT, hearth_connect_with_timeout(argv[1], 20, &second));
  pthread_t thread;
  pthread_create(&thread, NULL, Interrupt, client);
  EXPECT(HEARTH_ERROR_INTERRUPTED, hearth_get_status(client, &status));
  pthread_join(thread, NULL);
  hearth_client_set_timeout(client, 20);
  EXPECT(HEARTH_OK, hearth_generate(client, request, &stream));
  EXPECT(HEARTH_ERROR_TIMEOUT, hearth_stream_next(stream, &event));
  hearth_client_set_timeout(client, 0);

  AwaitTest("continue");
  do {
    EXPECT(HEARTH_OK, hearth_stream_next(stream, &event));
  } while (!event->finish);
  EXPECT(3, event->finish->generated_tokens);

  AwaitTest("stop");
  EXPECT(HEARTH_OK, hearth_generate(client, request, &lost));
  AwaitTest("restart");
  const int descriptor = hearth_client_descriptor(client);
  EXPECT(HEARTH_ERROR_UNAVAILABLE, hearth_get_status(client, &status));
  EXPECT(HEARTH_OK, hearth_client_reconnect(client));
  EXPECT(HEARTH_ERROR_UNAVAILABLE, hearth_stream_next(lost, &event));
  EXPECT(HEARTH_OK, hearth_get_status(client, &status));
  EXPECT(descriptor, hearth_client_descriptor(client));
  hearth_stream_free(stream);
  hearth_stream_free(lost);
  hearth_request_free(request);
  hearth_client_free(client);
  return 0;
}
