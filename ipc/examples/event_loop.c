// event_loop MODEL QUESTION: as ask.c, in a loop that could watch other descriptors too.
#include <hearth.h>
#include <poll.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  hearth_client* client = NULL;
  hearth_request* request = NULL;
  hearth_stream* stream = NULL;
  bool failed = hearth_connect(NULL, &client) || hearth_request_new(argv[1], &request) ||
                hearth_request_add_message(request, "user", argv[2], HEARTH_NUL_TERMINATED) ||
                hearth_generate(client, request, &stream);
  struct pollfd watched = {hearth_client_descriptor(client), POLLIN, 0};
  const hearth_event* event = NULL;
  while (!failed && !(failed = hearth_stream_poll(stream, &event))) {
    if (event == NULL) {
      poll(&watched, 1, -1);
      hearth_client_process(client);  // The stream reports any failure.
    } else if (event->finish) {
      break;
    } else {
      fwrite(event->text, 1, event->text_size, stdout);
    }
  }
  if (failed) fprintf(stderr, "%s\n", hearth_last_error());
  hearth_stream_free(stream);
  hearth_request_free(request);
  hearth_client_free(client);
  return failed;
}
