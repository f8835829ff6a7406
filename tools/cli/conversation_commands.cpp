// The subcommands of `hearth conversation`, and `hearth forget`.
#include <fmt/format.h>
#include <unistd.h>

#include <span>

#include "tools/cli/chat_history.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/terminal.h"

namespace hearth::cli {
namespace {

int Summarize(const client::Result<const hearth_conversation*>& reply, const Options& options) {
  if (!reply) return Complain(reply.error().message);
  const hearth_conversation& conversation = **reply;
  if (options.json) {
    Print(ConversationJson(conversation));
    return kExitSuccess;
  }
  Print(fmt::format("{}: {} turn{}, {} tokens in the context\n", conversation.id,
                    conversation.turns, conversation.turns == 1 ? "" : "s",
                    conversation.context_tokens));
  for (const hearth_message* message :
       std::span(conversation.messages, conversation.message_count)) {
    Print(fmt::format("\n[{}]\n", message->role));
    for (const hearth_picture* picture : std::span(message->pictures, message->picture_count))
      Print(fmt::format("[a picture of {} by {} pixels]\n", picture->width, picture->height));
    Print(fmt::format("{}\n", std::string_view(message->content, message->content_size)));
  }
  return kExitSuccess;
}

}  // namespace

int ListConversations(client::Client& daemon, const Options& options) {
  const auto found = daemon.ListConversations(options.model);
  if (!found) return Complain(found.error().message);
  Table table = {{"MODEL", "ID", "TURNS", "TOKENS", "UPDATED"}};
  for (const hearth_conversation* each : *found) {
    table.push_back({each->model, each->id, fmt::to_string(each->turns),
                     fmt::to_string(each->context_tokens), FormatTime(each->updated_unix_seconds)});
  }
  Print(options.json ? ConversationsJson(*found) : FormatTable(table));
  return kExitSuccess;
}

int ShowConversation(client::Client& daemon, const Options& options) {
  return Summarize(daemon.ShowConversation(options.model, options.conversation), options);
}

int ForkConversation(client::Client& daemon, const Options& options) {
  return Summarize(
      daemon.ForkConversation(options.model, options.conversation, options.new_conversation),
      options);
}

int RewindConversation(client::Client& daemon, const Options& options) {
  return Summarize(
      daemon.RewindConversation(options.model, options.conversation, options.kept_turns), options);
}

int DeleteConversation(client::Client& daemon, const Options& options) {
  const auto deleted = daemon.DeleteConversation(options.model, options.conversation);
  if (!deleted) return Complain(deleted.error().message);
  Print(options.json ? RemovedJson(options.conversation)
                     : fmt::format("removed {}\n", options.conversation));
  return kExitSuccess;
}

int Forget(client::Client& daemon, const Options& options) {
  // The daemon goes first, since it says who may.
  if (const auto erased = daemon.Forget(options.uid); !erased)
    return Complain(erased.error().message);
  if (const auto erased = EraseChatHistory(options.uid); !erased)
    return Complain(erased.error().message);
  const uint32_t uid = options.uid.value_or(geteuid());
  Print(options.json
            ? fmt::format("{{\"forgotten\":{}}}\n", uid)
            : fmt::format("erased the conversations, cached prompts and chat history of uid {}\n",
                          uid));
  return kExitSuccess;
}

}  // namespace hearth::cli
