// Transcribes 16-bit stereo at 44.1 kHz from standard input, sent in pieces of a given size.
#include <stdio.h>
#include <stdlib.h>

#include "ipc/client/hearth.h"

static void Check(hearth_code code) {
  if (code == HEARTH_OK) return;
  fprintf(stderr, "%s\n", hearth_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  hearth_client* client = NULL;
  hearth_request* request = NULL;
  hearth_stream* stream = NULL;
  Check(hearth_connect(argv[1], &client));
  Check(hearth_request_new("w", &request));
  Check(hearth_transcribe(client, request, HEARTH_INT16, 44100, 2, &stream));
  const size_t size = strtoul(argv[2], NULL, 10);
  char* piece = malloc(size);
  while (!feof(stdin) && !ferror(stdin)) {
    Check(hearth_stream_write_audio(stream, piece, fread(piece, 1, size, stdin)));
  }
  free(piece);
  Check(hearth_stream_end_audio(stream));
  const hearth_event* event = NULL;
  do {
    Check(hearth_stream_next(stream, &event));
    const hearth_segment* segment = event->segment;
    if (segment) printf("%.2f %.2f%s\n", segment->start_seconds, segment->end_seconds, event->text);
  } while (!event->finish);
  puts(event->finish->language);
  hearth_stream_free(stream);
  hearth_request_free(request);
  hearth_client_free(client);
  return 0;
}
