// The C functions that transcribe.
#include "ipc/client/handles.h"

namespace {

namespace ipc = hearth::ipc;

template <class Change>
hearth_code Edit(hearth_request* request, const void* required, const Change& change) {
  return ipc::Enter({request, required}, [&] {
    change(request->transcribe);
    return ipc::Outcome<void>();
  });
}

}  // namespace

hearth_code hearth_request_set_language(hearth_request* request, const char* code) {
  return Edit(request, code, [&](auto& speech) { speech.set_language(code); });
}

hearth_code hearth_request_set_translate(hearth_request* request, bool enabled) {
  return Edit(request, request, [&](auto& speech) { speech.set_translate(enabled); });
}

hearth_code hearth_request_set_initial_prompt(hearth_request* request, const char* text,
                                              size_t size) {
  return Edit(request, text, [&](auto& speech) { speech.set_prompt(ipc::TextOf(text, size)); });
}

hearth_code hearth_request_set_timestamps(hearth_request* request, bool enabled) {
  return Edit(request, request, [&](auto& speech) { speech.set_timestamps(enabled); });
}

hearth_code hearth_request_set_live(hearth_request* request, bool enabled) {
  return Edit(request, request, [&](auto& speech) { speech.set_live(enabled); });
}

hearth_code hearth_transcribe(hearth_client* client, const hearth_request* request,
                              hearth_type sample_type, uint32_t sample_rate, uint32_t channels,
                              hearth_stream** stream) {
  return ipc::Enter({client, request, stream}, [&]() -> ipc::Outcome<void> {
    *stream = nullptr;
    if (sample_type != HEARTH_INT16 && sample_type != HEARTH_FLOAT32) {
      return ipc::Fail(HEARTH_ERROR_INVALID_ARGUMENT, "samples are HEARTH_INT16 or HEARTH_FLOAT32");
    }
    ipc::Request message = request->envelope;
    ipc::Transcribe& speech = *message.mutable_transcribe() = request->transcribe;
    speech.set_model(request->generate.model());
    speech.set_priority(request->generate.priority());
    speech.set_sample_type(sample_type == HEARTH_INT16 ? ipc::Transcribe::INT16
                                                       : ipc::Transcribe::FLOAT32);
    speech.set_sample_rate(sample_rate);
    speech.set_channels(channels);
    return ipc::OpenStream(*client, std::move(message), stream);
  });
}

hearth_code hearth_stream_write_audio(hearth_stream* stream, const void* samples, size_t bytes) {
  return ipc::Enter({stream, bytes > 0 ? samples : stream}, [&] {
    return stream->session->SendAudio(*stream->exchange, {static_cast<const char*>(samples), bytes},
                                      /*last=*/false);
  });
}

hearth_code hearth_stream_end_audio(hearth_stream* stream) {
  return ipc::Enter(
      {stream}, [&] { return stream->session->SendAudio(*stream->exchange, "", /*last=*/true); });
}
