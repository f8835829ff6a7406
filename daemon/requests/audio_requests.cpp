// The Service's requests that take or give audio.
#include "daemon/requests/service.h"
#include "daemon/scheduler/jobs/speaking_job.h"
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

// So does speaking.
Status Service::Speak(const CallPtr& call, ipc::Speak request) {
  HEARTH_TRY(CheckModelName(*call, request.model()));
  const auto shared = std::make_shared<const ipc::Speak>(std::move(request));
  return WithModel(call, shared->model(), nullptr,
                   [=, this](const ModelPtr& model, const Ticket&) -> Status {
                     HEARTH_ASSIGN(auto job, SpeakingJob::Create(call, model, *shared, phonemizers_,
                                                                 [this] { scheduler_.Wake(); }));
                     HEARTH_TRY(scheduler_.budget().RoomBeside(*model->model));
                     scheduler_.Submit(std::move(job));
                     return {};
                   });
}

}  // namespace hearth
