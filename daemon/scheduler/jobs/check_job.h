// A job that recomputes a model's known answers, and compares them with those in its package.
#pragma once

#include "daemon/scheduler/jobs/sliced_job.h"
#include "engine/tasks/check/known_answers.h"

namespace hearth {

class CheckJob final : public SlicedJob {
 public:
  CheckJob(std::shared_ptr<const Call> call, std::shared_ptr<const ServedModel> model,
           PagePool& pages)
      : SlicedJob(std::move(call), std::move(model)), pages_(pages) {}

 private:
  Status Step(const OpContext& context) override {
    if (!run_) run_.emplace(served()->model, pages_);
    HEARTH_TRY(run_->Step(context));
    return run_->done() ? run_->Judge() : Status();
  }

  void DropTensors() override { run_.reset(); }
  bool completed() const override { return run_ && run_->done(); }

  ipc::Event LastEvent() override {
    if (!completed()) return FinishEvent();
    ipc::Event event;
    event.mutable_checked()->set_had_answers(true);
    return event;
  }

  PagePool& pages_;
  std::optional<AnswerRun> run_;
};

}  // namespace hearth
