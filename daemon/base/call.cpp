#include "daemon/base/call.h"

#include <unistd.h>

namespace hearth {

ipc::Error::Code WireCode(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument: return ipc::Error::INVALID_ARGUMENT;
    case ErrorCode::kNotFound: return ipc::Error::NOT_FOUND;
    case ErrorCode::kAlreadyExists: return ipc::Error::ALREADY_EXISTS;
    case ErrorCode::kPermissionDenied: return ipc::Error::PERMISSION_DENIED;
    case ErrorCode::kBadFile: return ipc::Error::BAD_FILE;
    case ErrorCode::kUnsupported: return ipc::Error::UNSUPPORTED;
    case ErrorCode::kContextOverflow: return ipc::Error::CONTEXT_OVERFLOW;
    case ErrorCode::kResourceExhausted: return ipc::Error::RESOURCE_EXHAUSTED;
    case ErrorCode::kNumerical: return ipc::Error::NUMERICAL;
    case ErrorCode::kIo: return ipc::Error::IO;
    case ErrorCode::kDevice:
    case ErrorCode::kInternal: break;
  }
  return ipc::Error::INTERNAL;
}

ipc::Event ErrorEvent(ipc::Error::Code code, const std::string& message) {
  ipc::Event event;
  event.set_last(true);
  event.mutable_error()->set_code(code);
  event.mutable_error()->set_message(message);
  return event;
}

std::shared_ptr<const Call> Call::WithoutClient(int priority) {
  const auto peer = std::make_shared<Peer>();
  peer->uid = peer->account = geteuid();
  peer->app = "hearthd";
  peer->deliver = [](const ipc::Event& /*event*/) {};
  return std::make_shared<const Call>(peer, 0, priority, Clock::now());
}

void Call::Send(ipc::Event event) const {
  event.set_id(id_);
  peer_->deliver(std::move(event));
}

void Call::Finish(ipc::Event event) const {
  tickets_.clear();
  event.set_last(true);
  Send(std::move(event));
}

void Call::FinishCancelled() const {
  ipc::Event event;
  event.mutable_finish()->set_reason(WhyCancelled());
  Finish(std::move(event));
}

Status Call::Reply(ipc::Event event) const {
  Finish(std::move(event));
  return {};
}

void Call::Attempt(FunctionRef<Status()> task) const {
  try {
    if (const Status done = task(); !done) Refuse(done.error());
  } catch (const std::bad_alloc&) {
    Refuse({ErrorCode::kResourceExhausted, "out of memory"});
  } catch (const std::exception& error) {
    Refuse({ErrorCode::kInternal, error.what()});
  }
}

void Call::Refuse(const Error& error) const {
  Finish(ErrorEvent(WireCode(error.code), error.message));
}

}  // namespace hearth
