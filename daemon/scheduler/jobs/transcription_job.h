// The job of a transcribe request. It is admitted again for each audio window, so while it waits
// for audio it holds no memory except the audio itself.
#pragma once

#include <memory>

#include "daemon/memory/budget.h"
#include "daemon/scheduler/jobs/sliced_job.h"
#include "engine/tasks/transcribe/resampler.h"
#include "engine/tasks/transcribe/transcription.h"

namespace hearth {

class TranscriptionJob final : public SlicedJob {
 public:
  static Result<std::unique_ptr<TranscriptionJob>> Create(std::shared_ptr<const Call> call,
                                                          std::shared_ptr<const ServedModel> model,
                                                          const ipc::Transcribe& request,
                                                          const Budget& budget, PagePool& pages);

  void TakeInput() override;
  bool waits_for_client() const override { return call().stalled() || !transcription_.ready(); }
  size_t HeldBytes() const override { return transcription_.page_bytes(); }
  size_t BytesToGoOn() const override;

 private:
  TranscriptionJob(std::shared_ptr<const Call> call, std::shared_ptr<const ServedModel> model,
                   Resampler resampler, Transcription transcription)
      : SlicedJob(std::move(call), std::move(model)),
        resampler_(std::move(resampler)),
        transcription_(std::move(transcription)) {}

  Status Step(const OpContext& context) override;
  void DropTensors() override { transcription_.DropWindow(); }
  bool completed() const override { return transcription_.done(); }
  ipc::Event LastEvent() override;

  double audio_seconds() const;
  void SendSegments();

  Resampler resampler_;
  Transcription transcription_;
  uint64_t taken_bytes_ = 0;
  bool audio_ended_ = false;
  uint32_t tokens_ = 0;
};

}  // namespace hearth
