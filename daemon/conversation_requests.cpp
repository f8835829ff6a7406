// The Service's requests about conversations. Each sees only those of the caller's uid.
#include <utility>

#include "daemon/conversations/prompt.h"
#include "daemon/names.h"
#include "daemon/service.h"

namespace hearth {
namespace {

Result<ConversationKey> KeyOf(const Call& call, const std::string& model, const std::string& id) {
  HEARTH_TRY(CheckName("model name", model));
  HEARTH_TRY(CheckName("conversation id", id));
  return ConversationKey{call.uid(), model, id};
}

}  // namespace

Status Service::WithConversation(const CallPtr& call, const std::string& model,
                                 const std::string& id,
                                 std::function<Status(const ConversationKey&, Lease)> task) {
  HEARTH_ASSIGN(const ConversationKey key, KeyOf(*call, model, id));
  return Defer(librarian_, call, [this, call, key, task = std::move(task)] {
    locks_.Acquire(key, call, std::bind_front(task, key));
    return Status();
  });
}

Status Service::ReplyWithConversation(const Call& call, const ConversationKey& key) {
  ipc::Event event;
  HEARTH_ASSIGN(*event.mutable_conversations()->add_conversations(), conversations_.Describe(key));
  return call.Reply(std::move(event));
}

Status Service::ListConversations(const CallPtr& call, const std::string& model) {
  if (!model.empty()) HEARTH_TRY(CheckName("model name", model));
  return Defer(librarian_, call, [this, call, model]() -> Status {
    HEARTH_ASSIGN(const auto found, conversations_.List(call->uid(), model));
    ipc::Event event;
    event.mutable_conversations()->mutable_conversations()->Assign(found.begin(), found.end());
    return call->Reply(std::move(event));
  });
}

Status Service::ShowConversation(const CallPtr& call, const ipc::ConversationName& name) {
  HEARTH_ASSIGN(const ConversationKey key, KeyOf(*call, name.model(), name.id()));
  return Defer(librarian_, call, [this, call, key]() -> Status {
    ipc::Event event;
    ipc::Conversation& shown = *event.mutable_conversations()->add_conversations();
    HEARTH_ASSIGN(shown, conversations_.Describe(key));
    HEARTH_ASSIGN(History history, conversations_.Load(key));
    for (ipc::ChatMessage& message : MessagesInContext(std::move(history))) {
      *shown.add_messages() = std::move(message);
    }
    return call->Reply(std::move(event));
  });
}

// It copies the turns that are finished, so it waits only for requests on the new name.
Status Service::ForkConversation(const CallPtr& call, const ipc::ForkConversation& request) {
  HEARTH_ASSIGN(const ConversationKey from,
                KeyOf(*call, request.name().model(), request.name().id()));
  return WithConversation(call, from.model, request.new_id(),
                          [this, call, from](const ConversationKey& to, const Lease&) -> Status {
                            HEARTH_TRY(conversations_.Fork(from, to.id));
                            return ReplyWithConversation(*call, to);
                          });
}

Status Service::RewindConversation(const CallPtr& call, const ipc::RewindConversation& request) {
  return WithConversation(
      call, request.name().model(), request.name().id(),
      [this, call, turns = request.turns()](const ConversationKey& key, const Lease&) -> Status {
        HEARTH_TRY(conversations_.Rewind(key, turns));
        return ReplyWithConversation(*call, key);
      });
}

Status Service::DeleteConversation(const CallPtr& call, const ipc::ConversationName& name) {
  return WithConversation(call, name.model(), name.id(),
                          [this, call](const ConversationKey& key, const Lease&) -> Status {
                            HEARTH_TRY(conversations_.Delete(key));
                            scheduler_.Forget(key.uid, key.Label());
                            return call->Reply({});
                          });
}

}  // namespace hearth
