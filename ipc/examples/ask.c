// ask MODEL QUESTION
#include <hearth.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  hearth_client* client = NULL;
  hearth_request* request = NULL;
  hearth_stream* stream = NULL;
  const hearth_event* event = NULL;
  bool failed = hearth_connect_with_timeout(NULL, 60000, &client) ||
                hearth_request_new(argv[1], &request) ||
                hearth_request_add_message(request, "user", argv[2], HEARTH_NUL_TERMINATED) ||
                hearth_generate(client, request, &stream);
  while (!failed && !(failed = hearth_stream_next(stream, &event)) && !event->finish) {
    fwrite(event->text, 1, event->text_size, stdout);
  }
  if (failed) fprintf(stderr, "%s\n", hearth_last_error());
  hearth_stream_free(stream);
  hearth_request_free(request);
  hearth_client_free(client);
  return failed;
}
