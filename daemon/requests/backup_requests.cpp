// The Service's requests to back up and to restore.
#include <future>
#include <utility>

#include "daemon/backup/backup.h"
#include "daemon/config/permissions.h"
#include "daemon/requests/service.h"
#include "engine/base/log.h"

namespace hearth {
namespace {

constexpr std::chrono::milliseconds kCancelPoll(50);

// For a result that may never come: a stopped scheduler answers nothing, and ends no turn.
template <class Value>
Result<Value> AwaitUnlessCancelled(const Call& call, std::future<Value> answer) {
  while (answer.wait_for(kCancelPoll) != std::future_status::ready)
    HEARTH_TRY(CheckNotCancelled(call));
  return Result<Value>(tl::in_place, answer.get());
}

}  // namespace

Status Service::BackUpOrRestore(const CallPtr& call, bool restores, UniqueFd file) {
  HEARTH_TRY(CheckMayBackUpOrRestore(call->peer()));
  if (!file) {
    return Fail(ErrorCode::kInvalidArgument,
                "no descriptor came with the request, or the daemon has too many open files");
  }
  const auto poster = [call](Workers& workers) {
    return [call, &workers](std::function<void()> task) {
      workers.Post(call->flow(), std::move(task));
    };
  };
  const auto lock = [this, call, post = poster(conversation_thread_)](const ConversationKey& key) {
    // ConversationLocks would end a cancelled call, but the restore must end its call itself. So a
    // separate call waits for the lock.
    const CallPtr waiter = Call::WithoutClient(call->flow().priority);
    auto granted = std::make_shared<std::promise<Lease>>();
    std::future<Lease> answer = granted->get_future();
    const auto grant = [granted = std::move(granted)](Lease lease) {
      granted->set_value(std::move(lease));
      return Status();
    };
    post([=, this] {
      waiter->Attempt([&] {
        if (!locks_.Acquire(key, waiter, /*erases=*/true, grant)) CallsChanged();
        return Status();
      });
    });
    Result<Lease> lease = AwaitUnlessCancelled(*call, std::move(answer));
    if (!lease) {
      waiter->Cancel();
      CallsChanged();
    }
    return lease;
  };
  const auto erase_kv = [this, call](const ConversationKey& key) -> Status {
    const auto erased = std::make_shared<std::promise<Status>>();
    std::future<Status> answer = erased->get_future();
    scheduler_.RetainKv({key.uid}, key.Label(), {},
                        [erased](const Status& status) { erased->set_value(status); });
    HEARTH_ASSIGN(Status status, AwaitUnlessCancelled(*call, std::move(answer)));
    return status;
  };
  const BackupContext context{
      .call = *call,
      .registry = {registry_, poster(registry_thread_)},
      .conversations = {conversations_, poster(conversation_thread_)},
      .packages = registry_.store(),
      .lock = lock,
      .erase_kv = erase_kv,
      .retire = [this](const std::string& name) { Retire(name); },
      .yield_disk = [this](uint64_t bytes) { scheduler_.EvictFromDisk(bytes); }};
  const auto shared_file = std::make_shared<UniqueFd>(std::move(file));
  return Defer(backup_thread_, call, [call, context, restores, shared_file]() -> Status {
    ipc::Event event;
    HEARTH_ASSIGN(*event.mutable_backup_contents(),
                  (restores ? Restore : BackUp)(context, shared_file->get()));
    Log(LogLevel::kInfo, "uid {} {} {} models and {} conversations", call->uid(),
        restores ? "restored" : "backed up", event.backup_contents().models(),
        event.backup_contents().conversations());
    return call->Reply(std::move(event));
  });
}

}  // namespace hearth
