#include "daemon/scheduler/jobs/speaking_job.h"

#include <algorithm>
#include <random>

#include "engine/package/package.h"

namespace hearth {
namespace {

// Starting espeak-ng costs as much as 300 bytes of text do, so it gets several sentences at once,
// except at first, when the client is waiting for a sound.
constexpr size_t kBatchBytes = 512;

// The text that is taken from the inbox at a time.
constexpr size_t kTextPieceBytes = 16 << 10;

// Well below Peer::kStallBytes, so that one piece does not stall a client that is reading.
constexpr int64_t kPieceSamples = 16 << 10;

}  // namespace

Result<std::unique_ptr<SpeakingJob>> SpeakingJob::Create(std::shared_ptr<const Call> call,
                                                         std::shared_ptr<const ServedModel> model,
                                                         const ipc::Speak& request,
                                                         Workers& phonemizers,
                                                         std::function<void()> wake_scheduler) {
  HEARTH_TRY(model->model->CheckDoes(Task::kSpeak));
  HEARTH_REQUIRE(request.speed() >= 0.25f && request.speed() <= 4,
                 "the speed is {}, and must be from 0.25 to 4", request.speed());
  HEARTH_REQUIRE(request.more() || request.text().find_first_not_of(" \t\r\n") != std::string::npos,
                 "the text is empty");
  HEARTH_ASSIGN(Voice voice, Voice::Decode(model->model->package().description().voice));
  HEARTH_ASSIGN(Speaker speaker, voice.FindSpeaker(request.voice()));
  voice.speakers = {};  // There may be a thousand.
  std::unique_ptr<SpeakingJob> job(
      new SpeakingJob(std::move(call), std::move(model), phonemizers, std::move(wake_scheduler)));
  job->voice_ = std::make_shared<const Voice>(std::move(voice));
  job->options_ = {std::move(speaker), request.speed(),
                   request.has_seed() ? request.seed() : std::random_device()()};
  job->text_ended_ = !request.more();
  HEARTH_TRY(job->splitter_.Append(request.text(), job->text_ended_));
  return job;
}

SpeakingJob::~SpeakingJob() {
  if (batch_) batch_->abandoned = true;
}

// The next batch is phonemized while the last utterance of this one is computed.
void SpeakingJob::TakeInput() {
  if (done() || call().cancelled()) return;
  if (batch_ && batch_->ready) {
    const std::shared_ptr<Batch> batch = std::exchange(batch_, nullptr);
    if (!batch->result) return Fail(batch->result.error());
    std::ranges::move(*batch->result, std::back_inserter(utterances_));
  }
  if (batch_ || utterances_.size() > 1) return;
  if (const Status started = StartBatch(); !started) Fail(started.error());
}

Result<std::optional<std::string>> SpeakingJob::NextSentence() {
  while (true) {
    std::optional<std::string> sentence = splitter_.Next();
    if (sentence || text_ended_) return sentence;
    const auto [text, last] = call().inbox().Take(kTextPieceBytes, 1);
    if (text.empty() && !last) return std::nullopt;
    HEARTH_TRY(splitter_.Append(text, text_ended_ = last));
    taken_bytes_ += text.size();
  }
}

Status SpeakingJob::StartBatch() {
  const uint64_t taken_before = taken_bytes_;
  const auto batch = std::make_shared<Batch>();

  for (size_t bytes = 0; bytes < (has_batched_ ? kBatchBytes : 1);) {
    HEARTH_ASSIGN(std::optional<std::string> sentence, NextSentence());
    if (!sentence) break;
    bytes += batch->sentences.emplace_back(std::move(*sentence)).size();
  }
  if (taken_bytes_ > taken_before && !text_ended_) {
    ipc::Event event;
    event.mutable_progress()->set_taken_bytes(taken_bytes_);
    call().Send(std::move(event));
  }
  if (batch->sentences.empty()) return {};
  phonemizers_.Post(flow(), [batch, voice = voice_, speaker = options_.speaker,
                             wake_scheduler = wake_scheduler_] {
    if (batch->abandoned) return;
    try {
      batch->result =
          Phonemize(*voice, speaker, batch->sentences, [&] { return batch->abandoned.load(); });
    } catch (const std::bad_alloc&) {
      batch->result = Failure(Error{ErrorCode::kResourceExhausted, "out of memory"});
    }
    batch->ready = true;
    wake_scheduler();
  });
  batch_ = batch;
  has_batched_ = true;
  return {};
}

Status SpeakingJob::Step(const OpContext& context) {
  if (samples_.present()) {
    SendPiece();
  } else if (!synthesis_) {
    SpeakingOptions options = options_;
    options.seed += spoken_utterances_;
    HEARTH_ASSIGN(synthesis_, Synthesis::Start(*model()->GraphOf(Task::kSpeak), *voice_, options,
                                               utterances_.front().ids, context));
  } else if (!synthesis_->done()) {
    return synthesis_->Step();
  } else {
    HEARTH_ASSIGN(samples_, synthesis_->Samples());
    synthesis_.reset();
  }
  return {};
}

void SpeakingJob::SendPiece() {
  const int64_t count = std::clamp<int64_t>(samples_.size() - sent_samples_, 0, kPieceSamples);
  if (count > 0) {
    ipc::Event event;
    ipc::Sound& sound = *event.mutable_sound();
    sound.set_pcm(samples_.data<int16_t>() + sent_samples_, count * sizeof(int16_t));
    sound.set_sample_rate(voice_->sample_rate);
    if (const std::string& text = utterances_.front().text; sent_samples_ == 0 && !text.empty())
      sound.set_text(text);
    SendLarge(std::move(event));
    sent_samples_ += count;
    total_samples_ += count;
  }
  if (sent_samples_ < samples_.size()) return;
  utterances_.pop_front();
  samples_ = {};
  sent_samples_ = 0;
  ++spoken_utterances_;
  progressed = true;
  state = State::kWaiting;
}

void SpeakingJob::DropTensors() {
  synthesis_.reset();
  samples_ = {};
}

ipc::Event SpeakingJob::LastEvent() {
  ipc::Event event = FinishEvent();
  event.mutable_finish()->set_seed(options_.seed);
  event.mutable_finish()->set_audio_seconds(static_cast<double>(total_samples_) /
                                            voice_->sample_rate);
  return event;
}

}  // namespace hearth
