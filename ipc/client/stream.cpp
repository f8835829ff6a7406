// The C functions that start a generation, and read any stream.
#include <algorithm>
#include <utility>

#include "ipc/client/bulk_file.h"
#include "ipc/client/handles.h"

namespace ipc = hearth::ipc;

namespace {

static_assert(int{ipc::Finish::Reason_MAX} == HEARTH_FINISH_TOOL_CALLS,
              "the enums mirror each other");

const ipc::Views<hearth_logprob>& ViewsOf(
    const google::protobuf::RepeatedPtrField<ipc::Logprob>& list, hearth_stream& stream) {
  ipc::Views<hearth_logprob>& views = stream.logprobs.emplace_back();
  for (const ipc::Logprob& each : list) {
    hearth_logprob view{each.token(), each.text().c_str(), each.text().size(), each.logprob()};
    if (!each.top().empty()) {
      view.top = ViewsOf(each.top(), stream).pointers();
      view.top_count = each.top_size();
    }
    views.Add(view);
  }
  return views;
}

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
                   .dropped_tokens = finish.dropped_tokens(),
                   .language = finish.language().c_str(),
                   .audio_seconds = finish.audio_seconds(),
                   .draft_guesses = finish.draft_guesses(),
                   .draft_hits = finish.draft_hits(),
                   .stop_string = finish.stop_string().c_str(),
                   .encoded_tiles = finish.encoded_tiles()};
  const ipc::Segment& segment = output.segment();
  stream.words.Clear();
  for (const ipc::Word& word : segment.words()) {
    stream.words.Add(
        {word.text().c_str(), word.start_seconds(), word.end_seconds(), word.probability()});
  }
  stream.segment = {
      segment.start_seconds(),        segment.end_seconds(),   segment.language().c_str(),
      segment.window_start_seconds(), segment.mean_logprob(),  segment.no_speech_probability(),
      segment.temperature(),          stream.words.pointers(), stream.words.count()};
  const double transcribed = std::max({stream.event.transcribed_seconds, segment.end_seconds(),
                                       stream.received.progress().transcribed_seconds()});
  const ipc::Embedding& embedding = stream.received.embedding();
  stream.embedding = {embedding.index(), embedding.values().data(),
                      static_cast<size_t>(embedding.values_size()), embedding.dropped_tokens()};
  const ipc::Score& score = stream.received.score();
  stream.score = {score.index(), score.value(), score.dropped_tokens()};
  const ipc::Sound& sound = stream.received.sound();
  stream.sound = {reinterpret_cast<const int16_t*>(sound.pcm().data()),
                  sound.pcm().size() / sizeof(int16_t), sound.sample_rate(), sound.text().c_str()};
  const ipc::CallViews& calls = stream.calls.emplace(output.tool_calls());
  const ipc::CallViews& call_parts = stream.call_parts.emplace(output.tool_call_parts());
  stream.logprobs.clear();
  const ipc::Views<hearth_logprob>& logprobs = ViewsOf(output.logprobs(), stream);
  stream.event = {.text = output.text().c_str(),
                  .text_size = output.text().size(),
                  .tokens = output.tokens().data(),
                  .token_count = static_cast<size_t>(output.tokens_size()),
                  .finish = stream.received.has_finish() ? &stream.finish : nullptr,
                  .segment = output.has_segment() ? &stream.segment : nullptr,
                  .transcribed_seconds = transcribed,
                  .reasoning = output.reasoning().c_str(),
                  .reasoning_size = output.reasoning().size(),
                  .tool_calls = calls.pointers(),
                  .tool_call_count = calls.count(),
                  .logprobs = logprobs.pointers(),
                  .logprob_count = logprobs.count(),
                  .embedding = stream.received.has_embedding() ? &stream.embedding : nullptr,
                  .tool_call_parts = call_parts.pointers(),
                  .tool_call_part_count = call_parts.count(),
                  .score = stream.received.has_score() ? &stream.score : nullptr,
                  .sound = stream.received.has_sound() ? &stream.sound : nullptr};
  return &stream.event;
}

ipc::Outcome<void> TakeEvent(hearth_stream& stream, bool waits, const hearth_event** event) {
  *event = nullptr;
  while (waits || !stream.session->WouldWait(*stream.exchange)) {
    auto received = stream.session->Await(*stream.exchange);
    if (!received) return tl::unexpected(std::move(received.error()));
    // A newer daemon may send kinds of event that this library does not know.
    if (!received->has_output() && !received->has_finish() && !received->has_progress() &&
        !received->has_embedding() && !received->has_score() && !received->has_sound())
      continue;
    stream.received = std::move(*received);
    *event = ReceivedEvent(stream);
    break;
  }
  return {};
}

}  // namespace

ipc::Outcome<void> ipc::OpenStream(hearth_client& client, Request request, hearth_stream** stream) {
  *stream = nullptr;
  BulkFile file;
  return file.TakePictures(request)
      .and_then([&] { return client.session->Begin(std::move(request), file.descriptor()); })
      .map([&](auto exchange) {
        *stream = new hearth_stream{client.session, std::move(exchange)};
      });
}

hearth_code hearth_generate(hearth_client* client, const hearth_request* request,
                            hearth_stream** stream) {
  return ipc::Enter({client, request, stream}, [&] {
    ipc::Request message = request->envelope;
    *message.mutable_generate() = request->generate;
    return ipc::OpenStream(*client, std::move(message), stream);
  });
}

hearth_code hearth_stream_next(hearth_stream* stream, const hearth_event** event) {
  return ipc::Enter({stream, event}, [&] { return TakeEvent(*stream, /*waits=*/true, event); });
}

hearth_code hearth_stream_poll(hearth_stream* stream, const hearth_event** event) {
  return ipc::Enter({stream, event}, [&] { return TakeEvent(*stream, /*waits=*/false, event); });
}

size_t hearth_stream_room(const hearth_stream* stream) {
  return stream == nullptr ? 0 : stream->exchange->room();
}

int hearth_client_descriptor(const hearth_client* client) {
  return client == nullptr ? -1 : client->session->descriptor();
}

hearth_code hearth_client_process(hearth_client* client) {
  return ipc::Enter({client}, [&] { return client->session->Process(); });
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
