// Every JSON value that the command prints or reads. Each output is one line.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ipc/client/hearth.hpp"

namespace hearth::cli {

std::string ModelJson(const hearth_model_info& model);
std::string ModelsJson(std::span<const hearth_model_info* const> models);
std::string RemovedJson(const std::string& name);
std::string StatusJson(const hearth_daemon_status& status);
std::string ConversationJson(const hearth_conversation& conversation);
std::string ConversationsJson(std::span<const hearth_conversation* const> conversations);
std::string TokensJson(const client::Tokens& tokens);
std::string EmbeddingsJson(const client::Answer& answer);
std::string ScoresJson(const client::Answer& answer);
std::string SpokenJson(const hearth_finish& finish, uint32_t sample_rate);
std::string AnswerJson(const client::Answer& answer);
std::string ChatJson(std::span<const client::Answer> turns,
                     std::span<const client::Message> messages);

// An array of {"role", "content"}, or an object that has one as "messages", as ChatJson's does.
client::Result<std::vector<client::Message>> ParseMessages(const std::string& text);

}  // namespace hearth::cli
