#include "daemon/requests/service.h"

#include <unistd.h>

#include <utility>

#include "daemon/base/names.h"
#include "daemon/config/permissions.h"
#include "engine/base/memory.h"

namespace hearth {

Service::Service(const Config& config, const OperatorSet& operators, Registry registry,
                 ConversationStore conversations)
    : ledger_(Ledger::CapacityFor(config.memory_budget)),
      operators_(operators),
      registry_(std::move(registry)),
      conversations_(std::move(conversations)),
      scheduler_(config, ledger_) {
  conversations_.OnLowDisk([this](uint64_t free_bytes) { scheduler_.EvictFromDisk(free_bytes); });
  conversations_.OnProgress([this] { deletion_progressed_ = true; });
  Reconfigure(config);
}

// Tasks post to other workers, so all must stop before any is destroyed.
Service::~Service() {
  queue_.Stop();
  backup_thread_.Stop();  // First, since it waits for the others.
  package_thread_.Stop();
  conversation_thread_.Stop();
  registry_thread_.Stop();
  tokenizers_.Stop();
  phonemizers_.Stop();
}

void Service::Stop() {
  scheduler_.Stop();
  conversation_thread_.Drain();
}

void Service::Reconfigure(const Config& config) {
  config_ = std::make_shared<const Config>(config);
  registry_thread_.Post([this, config = config_] { ApplyModelSettings(config); });
}

void Service::CallsChanged() {
  scheduler_.Wake();
  queue_.Sweep();
  for (Workers* workers : {&conversation_thread_, &registry_thread_, &tokenizers_})
    workers->Sweep();
  if (sweep_posted_.exchange(true)) return;
  conversation_thread_.Post([this] {
    sweep_posted_ = false;
    if (locks_.Sweep()) CallsChanged();
  });
}

bool Service::HasProgressed() {
  const uint64_t progress = scheduler_.progress();
  const bool answered = unanswered_ == 0;
  if (answered) {
    unanswered_ = 2;
    for (Workers* workers : {&registry_thread_, &conversation_thread_})
      workers->Post([this] { --unanswered_; });
  }
  scheduler_.Wake();
  const bool deletes = deletion_progressed_.exchange(false);
  return std::exchange(seen_progress_, progress) != progress && (answered || deletes);
}

Status Service::Defer(Workers& workers, const CallPtr& call, std::function<Status()> task) {
  workers.Post(call->flow(), [call, task = std::move(task)] { call->Attempt(task); });
  return {};
}

Status Service::DeferCancellable(Workers& workers, const CallPtr& call,
                                 std::function<Status()> task) {
  workers.PostCancellable(call, [call, task = std::move(task)] { call->Attempt(task); });
  return {};
}

void Service::Handle(std::shared_ptr<Call> call, ipc::Request request, UniqueFd file) {
  call->Attempt([&]() -> Status {
    if (request.has_get_status()) return GetStatus(call);
    std::erase_if(tickets_, [](const auto& entry) { return entry.second.use_count() == 1; });
    const auto& ticket =
        tickets_.try_emplace(call->uid(), std::make_shared<const int>()).first->second;
    // A user at the limit can still forget, which only one request at a time does.
    if (!request.has_forget() && ticket.use_count() > config_->max_requests_per_uid) {
      return Fail(ErrorCode::kResourceExhausted, "a user may have at most {} open requests",
                  config_->max_requests_per_uid);
    }
    call->Hold(ticket);
    if (request.has_generate() || request.has_fork_conversation() ||
        request.has_rewind_conversation())
      HEARTH_TRY(forget_gate_.Enter(call));
    MoveToAccount(call->peer().uid, call->uid());
    ResolveAlias(config_->models, request);
    return Route(call, std::move(request), std::move(file));
  });
}

Status Service::Route(const std::shared_ptr<Call>& call, ipc::Request request, UniqueFd file) {
  using Request = ipc::Request;
  switch (request.body_case()) {
    case Request::kAddModel: return AddModel(call, request.add_model().name(), std::move(file));
    case Request::kListModels: return ListModels(call);
    case Request::kShowModel: return ShowModel(call, request.show_model().name());
    case Request::kRemoveModel: return RemoveModel(call, request.remove_model().name());
    case Request::kRollBackModel: return RollBackModel(call, request.roll_back_model().name());
    case Request::kTokenize:
      return Tokenize(call, std::move(*request.mutable_tokenize()), std::move(file));
    case Request::kGenerate:
      return Generate(call, std::move(*request.mutable_generate()), std::move(file));
    case Request::kRun: return Run(call, std::move(*request.mutable_run()), std::move(file));
    case Request::kTranscribe: return Transcribe(call, std::move(*request.mutable_transcribe()));
    case Request::kEmbed: return Embed(call, std::move(*request.mutable_embed()));
    case Request::kRerank: return Rerank(call, std::move(*request.mutable_rerank()));
    case Request::kSpeak: return Speak(call, std::move(*request.mutable_speak()));
    case Request::kCheckModel: return CheckModel(call, request.check_model().name());
    case Request::kCheckRegistry: return CheckRegistry(call);
    case Request::kListConversations:
      return ListConversations(call, request.list_conversations().model());
    case Request::kShowConversation: return ShowConversation(call, request.show_conversation());
    case Request::kForkConversation: return ForkConversation(call, request.fork_conversation());
    case Request::kRewindConversation:
      return RewindConversation(call, request.rewind_conversation());
    case Request::kDeleteConversation:
      return DeleteConversation(call, request.delete_conversation());
    case Request::kForget: return Forget(call, request.forget());
    case Request::kBackUp:
    case Request::kRestore: return BackUpOrRestore(call, request.has_restore(), std::move(file));
    case Request::kHello: return Fail(ErrorCode::kInvalidArgument, "Hello was sent twice");
    case Request::kGetStatus:
    case Request::kAudio:
    case Request::kText:
    case Request::kCancel:
    case Request::BODY_NOT_SET: break;
  }
  return Fail(ErrorCode::kUnsupported, "this daemon does not know the request; upgrade hearthd");
}

Status Service::GetStatus(const CallPtr& call) const {
  ipc::Event event;
  ipc::DaemonStatus& status = *event.mutable_status() = scheduler_.status();
  status.set_version(HEARTH_VERSION);
  status.set_pid(getpid());
  status.set_kernel_set(config_->kernel_set);
  status.set_threads(config_->threads);
  status.set_request_bytes(ledger_.total_bytes());
  status.set_private_memory_bytes(PrivateMemoryBytes());
  const auto hide = [](auto& list, const auto& is_hidden) {
    list.erase(std::remove_if(list.begin(), list.end(), is_hidden), list.end());
  };
  hide(*status.mutable_loaded_models(),
       [&](const std::string& name) { return !CheckMayUse(*config_, call->peer(), name); });
  hide(*status.mutable_devices(), [&](const ipc::ModelDevice& each) {
    return !CheckMayUse(*config_, call->peer(), each.model());
  });
  if (!OwnsTheDaemon(call->peer())) {
    hide(*status.mutable_apps(),
         [&](const ipc::AppStatus& app) { return app.uid() != call->uid(); });
  }
  uint32_t queued =
      queue_.CountWaiting(OwnsTheDaemon(call->peer()) ? std::nullopt : std::optional(call->uid()));
  uint32_t running = 0, paused = 0;
  for (const ipc::AppStatus& app : status.apps()) {
    queued += app.queued_requests();
    running += app.running_requests();
    paused += app.paused_requests();
  }
  status.set_active_requests(queued + running + paused);
  status.set_queued_requests(queued);
  status.set_paused_requests(paused);
  return call->Reply(std::move(event));
}

Status Service::CheckModelName(const Call& call, const std::string& name) const {
  HEARTH_TRY(CheckName("model name", name));
  return CheckMayUse(*config_, call.peer(), name);
}

}  // namespace hearth
