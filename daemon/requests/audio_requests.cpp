// The Service's requests that take or give audio.
#include "daemon/requests/service.h"
#include "daemon/scheduler/jobs/transcription_job.h"

namespace hearth {

// A transcription bypasses the preparation queue: all of its memory was charged when it arrived.
Status Service::Transcribe(const CallPtr& call, ipc::Transcribe request) {
  HEARTH_TRY(CheckModelName(*call, request.model()));
  const auto shared = std::make_shared<const ipc::Transcribe>(std::move(request));
  return WithModel(
      call, shared->model(), nullptr, [=, this](const ModelPtr& model, const Ticket&) -> Status {
        HEARTH_ASSIGN(auto job, TranscriptionJob::Create(call, model, *shared, scheduler_.budget(),
                                                         scheduler_.pages()));
        scheduler_.Submit(std::move(job));
        return {};
      });
}

Status Service::Speak(const CallPtr& /*call*/, ipc::Speak /*request*/) {
  return Fail(ErrorCode::kUnsupported, "this daemon does not speak; upgrade hearthd");
}

}  // namespace hearth
