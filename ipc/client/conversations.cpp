// The C functions that manage conversations.
#include <utility>

#include "ipc/client/handles.h"

namespace hearth::ipc {
namespace {

ConversationName NameOf(const char* model, const char* id) {
  ConversationName name;
  name.set_model(model);
  name.set_id(id);
  return name;
}

// Leaves views of the conversations that the daemon answers with in the client.
Outcome<void> AskForConversations(hearth_client& client, Request request) {
  return Ask(client, std::move(request)).map([&] {
    client.conversations.Clear();
    client.messages.Clear();
    client.calls.clear();
    client.pictures.clear();
    // Only a reply of one conversation has messages.
    for (const Conversation& each : client.reply.conversations().conversations()) {
      for (const ChatMessage& message : each.messages()) {
        const CallViews& calls = client.calls.emplace_back(message.tool_calls());
        Views<hearth_picture>& pictures = client.pictures.emplace_back();
        for (const Picture& picture : message.pictures())
          pictures.Add(
              {picture.width(), picture.height(), picture.position(), picture.max_tiles()});
        client.messages.Add({message.role().c_str(), message.content().c_str(),
                             message.content().size(), calls.pointers(), calls.count(),
                             message.tool_call_id().c_str(), message.reasoning().c_str(),
                             message.reasoning().size(), pictures.pointers(), pictures.count()});
      }
      client.conversations.Add({each.model().c_str(), each.id().c_str(), each.turns(),
                                each.context_tokens(), each.updated_unix_seconds(),
                                client.messages.pointers(), client.messages.count()});
    }
  });
}

Outcome<void> AskForOne(hearth_client& client, Request request,
                        const hearth_conversation** conversation) {
  return AskForConversations(client, std::move(request)).and_then([&]() -> Outcome<void> {
    if (client.conversations.count() != 1)
      return Fail(HEARTH_ERROR_PROTOCOL, "the daemon sent no conversation");
    if (conversation != nullptr) *conversation = client.conversations.pointers()[0];
    return {};
  });
}

}  // namespace
}  // namespace hearth::ipc

namespace ipc = hearth::ipc;

hearth_code hearth_list_conversations(hearth_client* client, const char* model,
                                      const hearth_conversation* const** conversations,
                                      size_t* count) {
  return ipc::Enter({client, conversations, count}, [&] {
    ipc::Request request;
    request.mutable_list_conversations()->set_model(model != nullptr ? model : "");
    return ipc::AskForConversations(*client, std::move(request)).map([&] {
      *conversations = client->conversations.pointers();
      *count = client->conversations.count();
    });
  });
}

hearth_code hearth_show_conversation(hearth_client* client, const char* model, const char* id,
                                     const hearth_conversation** conversation) {
  return ipc::Enter({client, model, id, conversation}, [&] {
    ipc::Request request;
    *request.mutable_show_conversation() = ipc::NameOf(model, id);
    return ipc::AskForOne(*client, std::move(request), conversation);
  });
}

hearth_code hearth_fork_conversation(hearth_client* client, const char* model, const char* id,
                                     const char* new_id, const hearth_conversation** conversation) {
  return ipc::Enter({client, model, id, new_id}, [&] {
    ipc::Request request;
    *request.mutable_fork_conversation()->mutable_name() = ipc::NameOf(model, id);
    request.mutable_fork_conversation()->set_new_id(new_id);
    return ipc::AskForOne(*client, std::move(request), conversation);
  });
}

hearth_code hearth_rewind_conversation(hearth_client* client, const char* model, const char* id,
                                       int32_t turns, const hearth_conversation** conversation) {
  return ipc::Enter({client, model, id}, [&] {
    ipc::Request request;
    *request.mutable_rewind_conversation()->mutable_name() = ipc::NameOf(model, id);
    request.mutable_rewind_conversation()->set_turns(turns);
    return ipc::AskForOne(*client, std::move(request), conversation);
  });
}

hearth_code hearth_delete_conversation(hearth_client* client, const char* model, const char* id) {
  return ipc::Enter({client, model, id}, [&] {
    ipc::Request request;
    *request.mutable_delete_conversation() = ipc::NameOf(model, id);
    return ipc::Ask(*client, std::move(request));
  });
}

hearth_code hearth_forget(hearth_client* client, const uint32_t* uid) {
  return ipc::Enter({client}, [&] {
    ipc::Request request;
    ipc::Forget& forget = *request.mutable_forget();
    if (uid != nullptr) forget.set_uid(*uid);
    return ipc::Ask(*client, std::move(request));
  });
}
