#include "daemon/config/model_settings.h"

#include <algorithm>

#include "daemon/base/names.h"
#include "daemon/base/task_request.h"

namespace hearth {
namespace {

std::string* ModelNameIn(ipc::Request& request) {
  using Request = ipc::Request;
  switch (request.body_case()) {
    case Request::kShowModel: return request.mutable_show_model()->mutable_name();
    case Request::kCheckModel: return request.mutable_check_model()->mutable_name();
    case Request::kTokenize: return request.mutable_tokenize()->mutable_model();
    case Request::kListConversations: return request.mutable_list_conversations()->mutable_model();
    case Request::kShowConversation: return request.mutable_show_conversation()->mutable_model();
    case Request::kDeleteConversation:
      return request.mutable_delete_conversation()->mutable_model();
    case Request::kForkConversation:
      return request.mutable_fork_conversation()->mutable_name()->mutable_model();
    case Request::kRewindConversation:
      return request.mutable_rewind_conversation()->mutable_name()->mutable_model();
    default: break;
  }
  std::string* name = nullptr;
  VisitTaskRequest(request, [&](auto& body) { name = body.mutable_model(); });
  return name;
}

}  // namespace

const ModelSettings& SettingsOf(const SettingsByModel& models, const std::string& name) {
  static const ModelSettings kNone;
  const auto found = models.find(name);
  return found == models.end() ? kNone : found->second;
}

const std::string& ResolveAlias(const SettingsByModel& models, const std::string& name) {
  for (const auto& [model, settings] : models) {
    if (std::ranges::count(settings.aliases, name) > 0) return model;
  }
  return name;
}

void ResolveAlias(const SettingsByModel& models, ipc::Request& request) {
  if (std::string* name = ModelNameIn(request)) *name = ResolveAlias(models, *name);
}

ipc::Sampling SamplingOf(const ModelSettings& settings) {
  ipc::Sampling sampling;
  if (settings.temperature) sampling.set_temperature(*settings.temperature);
  if (settings.top_k) sampling.set_top_k(*settings.top_k);
  if (settings.top_p) sampling.set_top_p(*settings.top_p);
  if (settings.min_p) sampling.set_min_p(*settings.min_p);
  if (settings.repetition_penalty) sampling.set_repetition_penalty(*settings.repetition_penalty);
  return sampling;
}

void AddSystemPrompt(const ModelSettings& settings, ipc::Chat& chat) {
  const auto is_system = [](const ipc::ChatMessage& message) {
    return CanonicalRole(message.role()) == "system";
  };
  auto& messages = *chat.mutable_messages();
  if (!settings.system_prompt || messages.empty() ||
      std::any_of(messages.begin(), messages.end(), is_system))
    return;
  ipc::ChatMessage& added = *messages.Add();
  added.set_role("system");
  added.set_content(*settings.system_prompt);
  std::rotate(messages.pointer_begin(), messages.pointer_end() - 1, messages.pointer_end());
}

}  // namespace hearth
