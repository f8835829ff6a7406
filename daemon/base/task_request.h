// The requests that run one of a model's tasks. Each has a `model` and a `priority`.
#pragma once

#include "ipc/hearth.pb.h"

namespace hearth {

// Calls `visit` with the request's body, if that is such a request.
template <class Visit>
void VisitTaskRequest(ipc::Request& request, Visit visit) {
  switch (request.body_case()) {
    case ipc::Request::kGenerate: return visit(*request.mutable_generate());
    case ipc::Request::kRun: return visit(*request.mutable_run());
    case ipc::Request::kTranscribe: return visit(*request.mutable_transcribe());
    case ipc::Request::kEmbed: return visit(*request.mutable_embed());
    case ipc::Request::kRerank: return visit(*request.mutable_rerank());
    case ipc::Request::kSpeak: return visit(*request.mutable_speak());
    default: return;
  }
}

}  // namespace hearth
