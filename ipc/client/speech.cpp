// The C functions that transcribe and speak.
#include "ipc/client/handles.h"

namespace ipc = hearth::ipc;

hearth_code hearth_request_set_language(hearth_request* request, const char* code) {
  return ipc::Set({request, code}, [&] { request->transcribe.set_language(code); });
}

hearth_code hearth_request_set_translate(hearth_request* request, bool enabled) {
  return ipc::Set({request}, [&] { request->transcribe.set_translate(enabled); });
}

hearth_code hearth_request_set_initial_prompt(hearth_request* request, const char* text,
                                              size_t size) {
  return ipc::Set({request, text},
                  [&] { request->transcribe.set_prompt(ipc::TextOf(text, size)); });
}

hearth_code hearth_request_set_timestamps(hearth_request* request, bool enabled) {
  return ipc::Set({request}, [&] { request->transcribe.set_timestamps(enabled); });
}

hearth_code hearth_request_set_live(hearth_request* request, bool enabled) {
  return ipc::Set({request}, [&] { request->transcribe.set_live(enabled); });
}

hearth_code hearth_request_set_words(hearth_request* request, bool enabled) {
  return ipc::Set({request}, [&] { request->transcribe.set_words(enabled); });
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
    ipc::Transcribe& speech = *message.mutable_transcribe() =
        request->Addressed(request->transcribe);
    speech.set_sample_type(sample_type == HEARTH_INT16 ? ipc::Transcribe::INT16
                                                       : ipc::Transcribe::FLOAT32);
    speech.set_sample_rate(sample_rate);
    speech.set_channels(channels);
    return ipc::OpenStream(*client, std::move(message), stream);
  });
}

hearth_code hearth_stream_write_audio(hearth_stream* stream, const void* samples, size_t bytes) {
  return ipc::Enter({stream, bytes > 0 ? samples : stream}, [&] {
    return stream->session->SendInput(*stream->exchange, ipc::Input::kAudio,
                                      {static_cast<const char*>(samples), bytes}, /*last=*/false);
  });
}

hearth_code hearth_stream_end_audio(hearth_stream* stream) {
  return ipc::Enter({stream}, [&] {
    return stream->session->SendInput(*stream->exchange, ipc::Input::kAudio, "", /*last=*/true);
  });
}

hearth_code hearth_request_set_voice(hearth_request* request, const char* name) {
  return ipc::Set({request, name}, [&] { request->speak.set_voice(name); });
}

hearth_code hearth_request_set_speed(hearth_request* request, float speed) {
  return ipc::Set({request}, [&] { request->speak.set_speed(speed); });
}

hearth_code hearth_speak(hearth_client* client, const hearth_request* request, const char* text,
                         size_t size, hearth_stream** stream) {
  return ipc::Enter({client, request, stream}, [&] {
    ipc::Request message = request->envelope;
    ipc::Speak& speak = *message.mutable_speak() = request->Addressed(request->speak);
    if (request->generate.has_seed()) speak.set_seed(request->generate.seed());
    text == nullptr ? speak.set_more(true) : speak.set_text(ipc::TextOf(text, size));
    return ipc::OpenStream(*client, std::move(message), stream);
  });
}

hearth_code hearth_stream_write_text(hearth_stream* stream, const char* text, size_t size) {
  return ipc::Enter({stream, text}, [&] {
    return stream->session->SendInput(*stream->exchange, ipc::Input::kText, ipc::TextOf(text, size),
                                      /*last=*/false);
  });
}

hearth_code hearth_stream_end_text(hearth_stream* stream) {
  return ipc::Enter({stream}, [&] {
    return stream->session->SendInput(*stream->exchange, ipc::Input::kText, "", /*last=*/true);
  });
}
