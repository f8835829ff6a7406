// Reserves memory for work on another thread that is too large for the ledger, such as tokenizing
// megabytes of text. It is admitted by priority like any other job, but computes nothing itself.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "daemon/base/mailbox.h"
#include "daemon/scheduler/jobs/model_job.h"

namespace hearth {

class RoomJob final : public ModelJob {
 public:
  // The task must charge the bytes to the ledger, post the work, and hold `room` until the work is
  // done.
  using Task = std::function<Status(std::shared_ptr<void> room)>;

  RoomJob(std::shared_ptr<const Call> call, uint64_t bytes, Mailbox& mailbox, Task task)
      : ModelJob(std::move(call), nullptr),
        bytes_(bytes),
        mailbox_(mailbox),
        task_(std::move(task)) {}

  RoomJob* room() override { return this; }
  bool prepares() const override { return true; }
  uint64_t bytes() const { return bytes_; }
  // Once the job has started, its task is responsible for ending the call.
  bool has_started() const { return task_ == nullptr; }
  void Start();

  bool done() const override { return failure_ || is_given_back_; }
  void Fail(const Error& error) override { failure_ = error; }
  void Finish() override;

 private:
  const uint64_t bytes_;
  Mailbox& mailbox_;
  Task task_;
  std::optional<Error> failure_;
  bool is_given_back_ = false;
  const std::shared_ptr<int> alive_ = std::make_shared<int>();
};

}  // namespace hearth
