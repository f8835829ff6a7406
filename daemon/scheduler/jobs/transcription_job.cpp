#include "daemon/scheduler/jobs/transcription_job.h"

#include <algorithm>

#include "engine/tasks/transcribe/features.h"

namespace hearth {
namespace {

Status CheckFits(const Model& model, const Budget& budget) {
  HEARTH_ASSIGN(const uint64_t room, budget.RoomBeside(model));
  const uint64_t needed = WindowBytes(*model.speech()), pages = WindowPageBytes(*model.speech());
  if (needed > room) {
    return Fail(ErrorCode::kResourceExhausted,
                "transcribing needs {} bytes beside the model, and the memory budget leaves {}",
                needed, room);
  }
  if (budget.kv_bytes_per_uid != 0 && pages > budget.kv_bytes_per_uid) {
    return Fail(ErrorCode::kResourceExhausted,
                "transcribing needs {} bytes of KV, and max_kv_per_uid is {}", pages,
                budget.kv_bytes_per_uid);
  }
  return {};
}

}  // namespace

Result<std::unique_ptr<TranscriptionJob>> TranscriptionJob::Create(
    std::shared_ptr<const Call> call, std::shared_ptr<const ServedModel> model,
    const ipc::Transcribe& request, const Budget& budget, PagePool& pages) {
  const TranscriptionOptions options{request.language(),   request.translate(), request.prompt(),
                                     request.timestamps(), request.words(),     request.live()};
  HEARTH_ASSIGN(Transcription transcription, Transcription::Start(model->model, options, pages));
  HEARTH_TRY(CheckFits(*model->model, budget));
  const PcmFormat format{request.sample_rate(), request.channels(),
                         request.sample_type() == ipc::Transcribe::FLOAT32};
  HEARTH_ASSIGN(Resampler resampler, Resampler::Create(format));
  return std::unique_ptr<TranscriptionJob>(new TranscriptionJob(
      std::move(call), std::move(model), std::move(resampler), std::move(transcription)));
}

size_t TranscriptionJob::BytesToGoOn() const {
  return WindowPageBytes(*model()->speech()) - HeldBytes();
}

double TranscriptionJob::audio_seconds() const {
  const uint64_t frames = taken_bytes_ / resampler_.format().frame_bytes();
  return static_cast<double>(frames) / resampler_.format().rate;
}

void TranscriptionJob::TakeInput() {
  // Each piece costs a message, so it waits until there is room for a large one.
  if (audio_ended_ || in_step() || done() || transcription_.room() < kWindowSamples / 4) return;
  const PcmFormat& format = resampler_.format();
  const auto [pcm, last] =
      call().inbox().Take(transcription_.room() * format.rate / kSampleRate, format.frame_bytes());
  if (pcm.empty() && !last) return;
  const Result<std::vector<float>> samples =
      resampler_.Convert(std::as_bytes(std::span(pcm)), last);
  if (!samples) return Fail(samples.error());
  transcription_.Append(*samples);
  taken_bytes_ += pcm.size();
  // What came before any damage is transcribed, and only then does the request fail.
  const Status& damage = resampler_.damage();
  audio_ended_ = last || !damage;
  if (audio_ended_) {
    transcription_.EndAudio();
    if (completed() && !damage) Fail(damage.error());
    return;
  }
  ipc::Event event;
  event.mutable_progress()->set_taken_bytes(taken_bytes_);
  call().Send(std::move(event));
}

Status TranscriptionJob::Step(const OpContext& context) {
  HEARTH_TRY(transcription_.Step(context));
  if (transcription_.in_window()) return {};
  SendSegments();
  if (completed() && !resampler_.damage()) return resampler_.damage();
  progressed = true;
  state = State::kWaiting;
  return {};
}

// Resampling may have added part of a sample, which no time may include.
void TranscriptionJob::SendSegments() {
  for (Segment& segment : transcription_.TakeSegments()) {
    ipc::Event event;
    ipc::Output& output = *event.mutable_output();
    output.mutable_tokens()->Assign(segment.tokens.begin(), segment.tokens.end());
    output.set_text(std::move(segment.text));
    ipc::Segment& sent = *output.mutable_segment();
    sent.set_start_seconds(std::min(segment.start, audio_seconds()));
    sent.set_end_seconds(std::min(segment.end, audio_seconds()));
    sent.set_language(transcription_.language());
    sent.set_window_start_seconds(segment.window_start);
    sent.set_mean_logprob(segment.confidence.mean_logprob);
    sent.set_no_speech_probability(segment.confidence.no_speech_probability);
    sent.set_temperature(segment.confidence.temperature);
    const auto seconds = [&](int samples) {
      return std::clamp(segment.window_start + static_cast<double>(samples) / kSampleRate,
                        sent.start_seconds(), sent.end_seconds());
    };
    for (Word& word : segment.words) {
      ipc::Word& sent_word = *sent.add_words();
      sent_word.set_text(std::move(word.text));
      sent_word.set_start_seconds(seconds(word.start));
      sent_word.set_end_seconds(seconds(word.end));
      sent_word.set_probability(word.probability);
    }
    tokens_ += output.tokens_size();
    call().Send(std::move(event));
  }
  ipc::Event event;
  event.mutable_progress()->set_transcribed_seconds(
      std::min(transcription_.transcribed_seconds(), audio_seconds()));
  call().Send(std::move(event));
}

ipc::Event TranscriptionJob::LastEvent() {
  ipc::Event event = FinishEvent();
  ipc::Finish& finish = *event.mutable_finish();
  finish.set_generated_tokens(tokens_);
  finish.set_audio_seconds(audio_seconds());
  if (!transcription_.language().empty()) finish.set_language(transcription_.language());
  return event;
}

}  // namespace hearth
