// The C functions that run a generation.
#include <utility>

#include "ipc/client/handles.h"

namespace ipc = hearth::ipc;

struct hearth_stream {
  std::shared_ptr<ipc::Session> session;
  std::shared_ptr<ipc::Exchange> exchange;

  // The latest event, and the C views that point into it.
  ipc::Event received;
  hearth_event event;
  hearth_finish finish;
};

namespace {

static_assert(int{ipc::Finish::Reason_MAX} == HEARTH_FINISH_DEADLINE,
              "the enums mirror each other");

const hearth_event* ReceivedEvent(hearth_stream& stream) {
  const ipc::Output& output = stream.received.output();
  const ipc::Finish& finish = stream.received.finish();
  stream.finish = {.reason = static_cast<hearth_finish_reason>(finish.reason()),
                   .prompt_tokens = finish.prompt_tokens(),
                   .cached_tokens = finish.cached_tokens(),
                   .generated_tokens = finish.generated_tokens(),
                   .first_token_ms = finish.first_token_ms(),
                   .decode_tokens_per_second = finish.decode_tokens_per_second(),
                   .seed = finish.seed(),
                   .dropped_turns = finish.dropped_turns(),
                   .dropped_tokens = finish.dropped_tokens()};
  stream.event = {.text = output.text().c_str(),
                  .text_size = output.text().size(),
                  .tokens = output.tokens().data(),
                  .token_count = static_cast<size_t>(output.tokens_size()),
                  .finish = stream.received.has_finish() ? &stream.finish : nullptr};
  return &stream.event;
}

}  // namespace

hearth_code hearth_generate(hearth_client* client, const hearth_request* request,
                            hearth_stream** stream) {
  return ipc::Enter({client, request, stream}, [&] {
    *stream = nullptr;
    ipc::Request message = request->envelope;
    *message.mutable_generate() = request->generate;
    return client->session->Begin(std::move(message)).map([&](auto exchange) {
      *stream = new hearth_stream{client->session, std::move(exchange)};
    });
  });
}

hearth_code hearth_stream_next(hearth_stream* stream, const hearth_event** event) {
  return ipc::Enter({stream, event}, [&]() -> ipc::Outcome<void> {
    // A newer daemon may send kinds of event that this library does not know.
    do {
      auto received = stream->session->Await(*stream->exchange);
      if (!received) return tl::unexpected(std::move(received.error()));
      stream->received = std::move(*received);
    } while (!stream->received.has_output() && !stream->received.has_finish());
    *event = ReceivedEvent(*stream);
    return {};
  });
}

void hearth_stream_cancel(hearth_stream* stream) {
  if (stream != nullptr) stream->session->Cancel(*stream->exchange);
}

void hearth_stream_free(hearth_stream* stream) {
  if (stream == nullptr) return;
  ipc::Enter({}, [&] {
    stream->session->Abandon(*stream->exchange);
    return ipc::Outcome<void>();
  });
  delete stream;
}
