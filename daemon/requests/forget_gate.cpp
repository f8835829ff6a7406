#include "daemon/requests/forget_gate.h"

#include <utility>

namespace hearth {

Result<std::shared_ptr<ForgetGate::OpenCalls>> ForgetGate::OpenCallsOf(uid_t uid) {
  std::erase_if(users_, [](const auto& entry) {
    return entry.second.open.expired() && entry.second.forgetting.expired();
  });
  User& user = users_[uid];
  if (!user.forgetting.expired()) {
    return Fail(ErrorCode::kResourceExhausted, "all that uid {} has is being erased; try again",
                uid);
  }
  std::shared_ptr<OpenCalls> open = user.open.lock();
  if (!open) user.open = open = std::make_shared<OpenCalls>();
  return open;
}

Status ForgetGate::Enter(const std::shared_ptr<Call>& call) {
  HEARTH_ASSIGN(const auto open, OpenCallsOf(call->uid()));
  std::erase_if(open->calls, [](const auto& other) { return other.expired(); });
  open->calls.push_back(call);
  call->Hold(open);
  return {};
}

Status ForgetGate::Close(uid_t uid, Call& forget, std::function<void()> on_drained) {
  HEARTH_ASSIGN(const auto open, OpenCallsOf(uid));
  const auto ticket = std::make_shared<const int>();
  users_[uid].forgetting = ticket;
  forget.Hold(ticket);
  open->on_drained = std::move(on_drained);
  for (const auto& weak : open->calls) {
    if (const auto call = weak.lock()) call->Cancel();
  }
  return {};
}

}  // namespace hearth
