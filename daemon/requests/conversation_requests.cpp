// The Service's requests about conversations. Each sees only those of the caller's uid.
#include <utility>

#include "daemon/base/names.h"
#include "daemon/config/permissions.h"
#include "daemon/net/identity.h"
#include "daemon/requests/prompt.h"
#include "daemon/requests/service.h"
#include "daemon/requests/working_memory.h"
#include "engine/base/log.h"

namespace hearth {
namespace {

Result<ConversationKey> KeyOf(const Call& call, const std::string& model, const std::string& id) {
  HEARTH_TRY(CheckName("model name", model));
  HEARTH_TRY(CheckName("conversation id", id));
  return ConversationKey{call.uid(), model, id};
}

}  // namespace

// The daemon's own tasks go first, so this runs before the request that it is posted for.
void Service::MoveToAccount(uid_t uid, uid_t account) {
  if (uid == account) return;
  conversation_thread_.Post([this, uid, account] {
    if (const Status moved = conversations_.Move(uid, account); !moved)
      Log(LogLevel::kError, "the conversations of uid {}: {}", uid, moved.error().message);
  });
}

Status Service::WithConversation(const CallPtr& call, const std::string& model,
                                 const std::string& id, bool erases,
                                 std::function<Status(const ConversationKey&, Lease)> task) {
  HEARTH_ASSIGN(const ConversationKey key, KeyOf(*call, model, id));
  const auto granted = [this, call, key, task = std::move(task)](const Lease& lease) {
    return DeferCancellable(conversation_thread_, call, std::bind_front(task, key, lease));
  };
  // Not in the call's flow, where a more urgent request on the conversation could pass it.
  conversation_thread_.Post([this, call, key, erases, granted] {
    call->Attempt([&] {
      if (!locks_.Acquire(key, call, erases, granted)) CallsChanged();
      return Status();
    });
  });
  return {};
}

Status Service::ReplyWithConversation(const Call& call, const ConversationKey& key) {
  ipc::Event event;
  HEARTH_ASSIGN(*event.mutable_conversations()->add_conversations(), conversations_.Describe(key));
  return call.Reply(std::move(event));
}

Status Service::ListConversations(const CallPtr& call, const std::string& model) {
  if (!model.empty()) HEARTH_TRY(CheckName("model name", model));
  return Defer(conversation_thread_, call, [this, call, model]() -> Status {
    HEARTH_ASSIGN(const auto found, conversations_.List(call->uid(), model));
    ipc::Event event;
    event.mutable_conversations()->mutable_conversations()->Assign(found.begin(), found.end());
    return call->Reply(std::move(event));
  });
}

Status Service::ShowConversation(const CallPtr& call, const ipc::ConversationName& name) {
  HEARTH_ASSIGN(const ConversationKey key, KeyOf(*call, name.model(), name.id()));
  const auto show = [this, call, key](const Ticket& /*ticket*/) -> Status {
    ipc::Event event;
    ipc::Conversation& shown = *event.mutable_conversations()->add_conversations();
    HEARTH_ASSIGN(shown, conversations_.Describe(key));
    HEARTH_ASSIGN(History history, conversations_.Load(key));
    for (ipc::ChatMessage& message : MessagesInContext(std::move(history))) {
      *shown.add_messages() = std::move(message);
    }
    return call->Reply(std::move(event));
  };
  return Defer(conversation_thread_, call, [=, this]() -> Status {
    HEARTH_ASSIGN(const uint64_t stored, conversations_.BytesToLoad(key));
    return Enqueue(call, /*uses_database=*/true, BytesToShow(stored),
                   [=, this](const Ticket& ticket) {
                     return Defer(conversation_thread_, call, std::bind_front(show, ticket));
                   });
  });
}

MemoryManager::Erased Service::ThenOnConversationThread(const CallPtr& call,
                                                        std::function<Status()> task) {
  return [this, call, task = std::move(task)](const Status& erased) {
    static_cast<void>(Defer(conversation_thread_, call, [=] { return erased ? task() : erased; }));
  };
}

Status Service::RetainKv(const CallPtr& call, const ConversationKey& key, int turns,
                         std::function<Status()> then) {
  const MemoryManager::Erased done = ThenOnConversationThread(call, std::move(then));
  const auto retain_none = [=, this] {
    scheduler_.RetainKv({key.uid}, key.Label(), {}, done);
    return Status();
  };
  // If the remaining tokens cannot be worked out for any reason, all of the KV is erased. A full
  // ledger is one such reason, because erasing must not wait for memory.
  const uint64_t bytes = BytesToContinue(conversations_.BytesToLoad(key, turns).value_or(0));
  if (ledger_.total_bytes() + bytes > ledger_.capacity_bytes()) return retain_none();
  const auto charge = std::make_shared<Ledger::Charge>(ledger_, key.uid, bytes);
  const auto history =
      std::make_shared<History>(conversations_.Load(key, turns).value_or(History()));
  if (history->turns == 0) return retain_none();
  return Defer(registry_thread_, call, [=, this] {
    const ModelPtr model = models_.Load(key.model).value_or(nullptr);
    if (!model) return retain_none();
    return Defer(tokenizers_, call, [=, this] {
      auto tokens = TokensInContext(*model, std::move(*history)).value_or(std::vector<TokenId>());
      const KvScope scope = KvScope::Of(key.uid, *model, std::ssize(tokens));
      scheduler_.RetainKv(scope, key.Label(), std::move(tokens), done);
      charge->Set(0);
      return Status();
    });
  });
}

// It copies the turns that are finished, so it waits only for requests on the new name.
Status Service::ForkConversation(const CallPtr& call, const ipc::ForkConversation& request) {
  HEARTH_ASSIGN(const ConversationKey from,
                KeyOf(*call, request.name().model(), request.name().id()));
  const auto fork = [this, call, from](const ConversationKey& to, const Lease& lease) -> Status {
    HEARTH_TRY(conversations_.Fork(from, to.id));
    return RetainKv(call, to, INT_MAX,
                    [this, call, to, lease] { return ReplyWithConversation(*call, to); });
  };
  return WithConversation(call, from.model, request.new_id(), /*erases=*/false, fork);
}

// Rewind, delete and forget erase the KV first. A crash in between then leaves turns that can be
// deleted again, and never KV that belongs to no conversation.
Status Service::RewindConversation(const CallPtr& call, const ipc::RewindConversation& request) {
  const auto rewind = [this, call, turns = request.turns()](const ConversationKey& key,
                                                            const Lease& lease) -> Status {
    HEARTH_ASSIGN(const int kept, conversations_.TurnsToKeep(key, turns));
    return RetainKv(call, key, kept, [this, call, key, kept, lease]() -> Status {
      HEARTH_TRY(conversations_.Rewind(key, kept));
      return ReplyWithConversation(*call, key);
    });
  };
  return WithConversation(call, request.name().model(), request.name().id(), /*erases=*/true,
                          rewind);
}

Status Service::DeleteConversation(const CallPtr& call, const ipc::ConversationName& name) {
  const auto erase = [this, call](const ConversationKey& key, const Lease& lease) {
    return RetainKv(call, key, 0, [this, call, key, lease]() -> Status {
      HEARTH_TRY(conversations_.Delete(key));
      return call->Reply({});
    });
  };
  return WithConversation(call, name.model(), name.id(), /*erases=*/true, erase);
}

Status Service::Forget(const std::shared_ptr<Call>& call, const ipc::Forget& request) {
  if (request.has_uid()) HEARTH_TRY(CheckMayForget(call->peer(), request.uid()));
  const uid_t named = request.has_uid() ? request.uid() : call->peer().uid, uid = AccountOf(named);
  const auto delete_turns = [this, call, named, uid]() -> Status {
    HEARTH_TRY(conversations_.DeleteAll(uid));
    if (named != uid) HEARTH_TRY(conversations_.DeleteAll(named));
    Log(LogLevel::kInfo, "uid {} erased all that uid {} had", call->uid(), uid);
    return call->Reply({});
  };
  // The last open call may end while the scheduler is being destroyed, when only the conversations
  // thread can still be posted to.
  HEARTH_TRY(forget_gate_.Close(uid, *call, [=, this] {
    static_cast<void>(Defer(conversation_thread_, call, [=, this] {
      scheduler_.ForgetUser(uid, ThenOnConversationThread(call, delete_turns));
      return Status();
    }));
  }));
  CallsChanged();
  return {};
}

}  // namespace hearth
