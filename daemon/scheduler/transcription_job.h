// A transcribe request in the scheduler. It asks for memory anew for each window, so one that waits
// for audio holds only that.
#pragma once

#include <memory>
#include <optional>

#include "daemon/memory/budget.h"
#include "daemon/scheduler/job.h"
#include "engine/speech/resampler.h"
#include "engine/speech/transcription.h"

namespace hearth {

class TranscriptionJob final : public Job {
 public:
  static Result<std::unique_ptr<TranscriptionJob>> Create(std::shared_ptr<const Call> call,
                                                          std::shared_ptr<const ServedModel> model,
                                                          const ipc::Transcribe& request,
                                                          const Budget& budget, PagePool& pages);

  void Advance(const OpContext& context) override;
  void StartOver() override;
  void TakeInput() override;
  bool waits_for_client() const override { return call().stalled() || !transcription_.ready(); }
  size_t HeldBytes() const override { return transcription_.page_bytes(); }
  size_t BytesToGoOn() const override;

  bool done() const override { return failure_ || transcription_.done(); }
  void Fail(const Error& error) override { failure_ = error; }
  void Finish() override;

 private:
  TranscriptionJob(std::shared_ptr<const Call> call, std::shared_ptr<const ServedModel> model,
                   int priority, Resampler resampler, Transcription transcription)
      : Job(std::move(call), std::move(model), priority),
        resampler_(std::move(resampler)),
        transcription_(std::move(transcription)) {}

  double audio_seconds() const;
  void SendSegments();

  Resampler resampler_;
  Transcription transcription_;
  std::optional<Error> failure_;
  uint64_t taken_bytes_ = 0;
  bool audio_ended_ = false;
  uint32_t tokens_ = 0;
};

}  // namespace hearth
