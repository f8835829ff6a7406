// The job of a speak request. It is admitted again for each sentence, so while it waits for text or
// for phonemes it holds no memory except the text itself.
#pragma once

#include <atomic>
#include <deque>
#include <memory>

#include "daemon/base/workers.h"
#include "daemon/scheduler/jobs/sliced_job.h"
#include "engine/tasks/speak/phonemes.h"
#include "engine/tasks/speak/sentences.h"
#include "engine/tasks/speak/synthesis.h"

namespace hearth {

class SpeakingJob final : public SlicedJob {
 public:
  // espeak-ng is waited for on `phonemizers`, which then call `wake_scheduler`.
  static Result<std::unique_ptr<SpeakingJob>> Create(std::shared_ptr<const Call> call,
                                                     std::shared_ptr<const ServedModel> model,
                                                     const ipc::Speak& request,
                                                     Workers& phonemizers,
                                                     std::function<void()> wake_scheduler);
  ~SpeakingJob() override;

  void TakeInput() override;
  bool waits_for_client() const override { return call().stalled() || utterances_.empty(); }

 private:
  // Sentences on their way to ids. Only the worker touches `result` until it is `ready`.
  struct Batch {
    std::vector<std::string> sentences;
    Result<std::vector<Utterance>> result;
    std::atomic<bool> ready = false;
    std::atomic<bool> abandoned = false;
  };

  SpeakingJob(std::shared_ptr<const Call> call, std::shared_ptr<const ServedModel> model,
              Workers& phonemizers, std::function<void()> wake_scheduler)
      : SlicedJob(std::move(call), std::move(model)),
        phonemizers_(phonemizers),
        wake_scheduler_(std::move(wake_scheduler)) {}

  Status Step(const OpContext& context) override;
  void DropTensors() override;
  bool completed() const override { return splitter_.done() && !batch_ && utterances_.empty(); }
  ipc::Event LastEvent() override;

  Result<std::optional<std::string>> NextSentence();
  Status StartBatch();
  void SendPiece();

  Workers& phonemizers_;
  const std::function<void()> wake_scheduler_;
  std::shared_ptr<const Voice> voice_;
  SpeakingOptions options_;

  SentenceSplitter splitter_;
  bool text_ended_ = false;
  uint64_t taken_bytes_ = 0;
  std::shared_ptr<Batch> batch_;
  bool has_batched_ = false;
  std::deque<Utterance> utterances_;

  // For the first of `utterances_`. After a pause it is computed again, to the same samples.
  std::optional<Synthesis> synthesis_;
  Tensor samples_;
  int64_t sent_samples_ = 0;

  uint64_t spoken_utterances_ = 0;
  uint64_t total_samples_ = 0;
};

}  // namespace hearth
