// A job that embeds texts a batch at a time, and sends each vector as soon as it is ready.
#pragma once

#include "daemon/scheduler/jobs/sliced_job.h"
#include "engine/tasks/embed/embedder.h"

namespace hearth {

class EmbeddingJob final : public SlicedJob {
 public:
  EmbeddingJob(std::shared_ptr<const Call> call, std::shared_ptr<const ServedModel> model,
               Embedder embedder)
      : SlicedJob(std::move(call), std::move(model)), embedder_(std::move(embedder)) {}

 private:
  Status Step(const OpContext& context) override {
    HEARTH_TRY(embedder_.Step(context));
    for (const auto& [index, values, dropped_tokens] : embedder_.Take()) {
      ipc::Event event;
      event.mutable_embedding()->set_index(index);
      event.mutable_embedding()->mutable_values()->Assign(values.begin(), values.end());
      if (dropped_tokens > 0) event.mutable_embedding()->set_dropped_tokens(dropped_tokens);
      SendLarge(std::move(event));
      progressed = true;
    }
    return {};
  }

  void DropTensors() override { embedder_.DropBatch(); }
  bool completed() const override { return embedder_.done(); }

  ipc::Event LastEvent() override {
    ipc::Event event = FinishEvent();
    event.mutable_finish()->set_prompt_tokens(embedder_.tokens());
    event.mutable_finish()->set_dropped_tokens(embedder_.dropped_tokens());
    return event;
  }

  Embedder embedder_;
};

}  // namespace hearth
