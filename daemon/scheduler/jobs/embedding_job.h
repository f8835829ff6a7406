// A job that embeds or reranks texts a batch at a time, and sends each result as soon as it is
// ready.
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
    for (const Embedding& result : embedder_.Take()) {
      SendLarge(EventOf(result));
      progressed = true;
    }
    return {};
  }

  ipc::Event EventOf(const Embedding& result) const {
    const auto label = [&](auto& message) -> auto& {
      message.set_index(result.index);
      if (result.dropped_tokens > 0) message.set_dropped_tokens(result.dropped_tokens);
      return message;
    };
    ipc::Event event;
    if (model()->Does(Task::kRerank)) {
      label(*event.mutable_score()).set_value(result.values[0]);
    } else {
      label(*event.mutable_embedding())
          .mutable_values()
          ->Assign(result.values.begin(), result.values.end());
    }
    return event;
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
