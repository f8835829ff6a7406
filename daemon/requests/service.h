// Routes each request through the daemon's threads. In this table, the names are threads:
//
//   status    the event loop
//   add       packages (copy, verify) -> registry (record)
//   generate  queue -> registry (find, map) -> tokenizer -> scheduler
//   a turn    conversations (lock) -> queue -> conversations (load the history)
//             -> as for generate -> conversations (store the turn)
//   run       queue -> registry (find, map) -> tokenizer -> scheduler, reader (the inputs)
//   speech    registry (find, map) -> tokenizer (the prompt) -> scheduler
//   embed, rerank
//             queue -> registry (find, map) -> tokenizer -> scheduler
//   speak     registry (find, map) -> tokenizer -> scheduler, phonemes (espeak-ng)
//   check     registry (find, map) -> packages (verify) -> scheduler
//   tokenize  queue -> registry (find, map) -> tokenizer
//   fork, rewind, delete, forget
//             conversations -> registry, tokenizer (the tokens that remain)
//             -> scheduler, kv-writer (erase KV) -> conversations (delete the turns)
//   list and show conversations
//             conversations; show also passes through the queue
//   backup, restore
//             backup, which posts small tasks to conversations and registry, and waits for each
//   the rest  registry
//
// "queue" is not a thread but the PreparationQueue. A request that needs much memory to prepare
// also waits there for the scheduler to make room.
//
// The public functions belong to the event loop's thread, except that any thread may call
// CallsChanged.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "daemon/base/call.h"
#include "daemon/base/workers.h"
#include "daemon/config/config.h"
#include "daemon/conversations/conversation_locks.h"
#include "daemon/conversations/conversation_store.h"
#include "daemon/registry/draft_model.h"
#include "daemon/registry/model_cache.h"
#include "daemon/registry/registry.h"
#include "daemon/requests/forget_gate.h"
#include "daemon/scheduler/policy/preparation_queue.h"
#include "daemon/scheduler/scheduler.h"

namespace hearth {

class Embedder;
struct PreparedJob;

class Service : public CallHandler {
 public:
  // `config` must have its defaults applied and its kernel set resolved.
  Service(const Config& config, const OperatorSet& operators, Registry registry,
          ConversationStore conversations);
  ~Service() override;

  void Handle(std::shared_ptr<Call> call, ipc::Request request, UniqueFd file) override;
  void CallsChanged() override;
  Ledger& ledger() override { return ledger_; }

  // Also scans `model_dir` again.
  void Reconfigure(const Config& config);
  // Stops computing, and waits until the finished turns are stored, since their KV is about to be
  // saved.
  void Stop();
  void Shrink() { scheduler_.Shrink(); }
  ipc::DaemonStatus status() const { return scheduler_.status(); }

  // For the watchdog: whether the scheduler, registry and conversations threads have all made
  // progress since the last call.
  bool HasProgressed();

 private:
  using CallPtr = std::shared_ptr<const Call>;
  using ModelPtr = std::shared_ptr<const ServedModel>;
  using SharedFile = std::shared_ptr<const UniqueFd>;
  using Lease = ConversationLocks::Lease;
  using Ticket = PreparationQueue::TicketPtr;
  using ModelTask = std::function<Status(const ModelPtr&, const Ticket&)>;
  using PrepareGeneration = std::function<Result<PreparedJob>(const ServedModel&)>;

  // Runs `task` on one of `workers`. If the task fails, the call is refused.
  static Status Defer(Workers& workers, const CallPtr& call, std::function<Status()> task);
  // Like Defer, but a cancel ends the call while the task is queued. Only for a call that has
  // changed nothing yet.
  static Status DeferCancellable(Workers& workers, const CallPtr& call,
                                 std::function<Status()> task);

  // Each request handler below either returns an error, or makes sure that the call is ended.
  Status Route(const std::shared_ptr<Call>& call, ipc::Request request, UniqueFd file);
  Status GetStatus(const CallPtr& call) const;

  // ---- model_requests.cpp
  Status AddModel(const CallPtr& call, const std::string& name, UniqueFd file);
  Status ListModels(const CallPtr& call);
  Status ShowModel(const CallPtr& call, const std::string& name);
  Status RemoveModel(const CallPtr& call, const std::string& name);
  Status RollBackModel(const CallPtr& call, const std::string& name);
  Status CheckModel(const CallPtr& call, const std::string& name);
  Status CheckRegistry(const CallPtr& call);
  // The rest run on the registry thread.
  void ApplyModelSettings(const std::shared_ptr<const Config>& config);
  void Retire(const std::string& name);
  void Preload(std::optional<std::string_view> only);
  // The draft model that the settings name for `target`, if any, or why that cannot be used.
  Result<DraftModel> DraftOf(const ServedModel& target);
  // Empty unless the model's settings name a draft model that cannot be used.
  std::string DraftRefusal(const std::string& name);
  void LogDraftRefusals(std::optional<std::string_view> changed);
  ipc::ModelInfo AsConfigured(ipc::ModelInfo model);
  Status ReplyWithModel(const Call& call, const std::string& name);

  // ---- conversation_requests.cpp
  Status ListConversations(const CallPtr& call, const std::string& model);
  Status ShowConversation(const CallPtr& call, const ipc::ConversationName& name);
  Status ForkConversation(const CallPtr& call, const ipc::ForkConversation& request);
  Status RewindConversation(const CallPtr& call, const ipc::RewindConversation& request);
  Status DeleteConversation(const CallPtr& call, const ipc::ConversationName& name);
  // Moves the conversations that are stored under a dynamic user's bare uid to its account.
  void MoveToAccount(uid_t uid, uid_t account);
  Status Forget(const std::shared_ptr<Call>& call, const ipc::Forget& request);
  // Erases all of the conversation's KV except that of its first `turns` turns, and then runs
  // `then` on the conversations thread. Call it on that thread, with the conversation's lease.
  Status RetainKv(const CallPtr& call, const ConversationKey& key, int turns,
                  std::function<Status()> then);
  MemoryManager::Erased ThenOnConversationThread(const CallPtr& call, std::function<Status()> task);
  // Runs `task` on the conversations thread, once the conversation's earlier requests have ended.
  Status WithConversation(const CallPtr& call, const std::string& model, const std::string& id,
                          bool erases, std::function<Status(const ConversationKey&, Lease)> task);
  Status ReplyWithConversation(const Call& call, const ConversationKey& key);

  // ---- backup_requests.cpp
  Status BackUpOrRestore(const CallPtr& call, bool restores, UniqueFd file);

  // ---- audio_requests.cpp
  Status Transcribe(const CallPtr& call, ipc::Transcribe request);
  Status Speak(const CallPtr& call, ipc::Speak request);

  // ---- compute_requests.cpp
  Status Tokenize(const CallPtr& call, ipc::Tokenize request, UniqueFd file);
  Status Generate(const CallPtr& call, ipc::Generate request, UniqueFd file);
  Status Run(const CallPtr& call, ipc::Run request, UniqueFd file);
  Status Embed(const CallPtr& call, ipc::Embed request);
  Status Rerank(const CallPtr& call, ipc::Rerank request);
  Status SubmitEmbedder(const CallPtr& call, const ModelPtr& model, const Ticket& ticket,
                        Result<Embedder> embedder, size_t texts);
  // Maps the model on the registry thread, and then runs `task` on a tokenizer thread.
  Status WithModel(const CallPtr& call, const std::string& name, const Ticket& ticket,
                   ModelTask task);
  // WithModel's two halves.
  Result<ModelPtr> MapModel(const std::string& name);
  Status OnTokenizer(const CallPtr& call, const Ticket& ticket, std::function<Status()> task);
  // Runs `task` once the preparation queue releases the call and `working_bytes` are available.
  Status Enqueue(const CallPtr& call, bool uses_database, uint64_t working_bytes,
                 PreparationQueue::Task task);
  // Enqueue, and then WithModel.
  Status Prepare(const CallPtr& call, const std::string& name, uint64_t working_bytes,
                 ModelTask task);
  // `bytes` is an estimate of the job's heap memory.
  Status Submit(std::unique_ptr<ModelJob> job, const Ticket& ticket, uint64_t bytes);
  // Like WithModel, but also maps the draft model, and submits the job that `prepare` returns.
  Status SubmitGeneration(const CallPtr& call, const std::string& name, const Ticket& ticket,
                          PrepareGeneration prepare);
  Status TakeTurn(const CallPtr& call, const std::shared_ptr<ipc::Generate>& request,
                  const SharedFile& file, const std::shared_ptr<const Config>& config,
                  const ConversationKey& key, const Lease& lease, const Ticket& ticket);

  Status CheckModelName(const Call& call, const std::string& name) const;

  Ledger ledger_;  // Declared before every member that holds a call, so that it outlives them.
  std::shared_ptr<const Config> config_;
  std::shared_ptr<const Config> registry_config_;
  const OperatorSet& operators_;
  // Each call holds a copy of its user's pointer, so the use count gives the user's open requests.
  std::map<uid_t, std::shared_ptr<const int>> tickets_;
  ForgetGate forget_gate_;
  uint64_t seen_progress_ = UINT64_MAX;
  // How many of the two pings that HasProgressed posted have yet to run.
  std::atomic<int> unanswered_ = 0;
  std::atomic<bool> deletion_progressed_ = false;
  std::atomic<bool> sweep_posted_ = false;

  PreparationQueue queue_{ledger_};  // Declared before every member that holds a ticket.

  // Conversations have their own database thread, so that other requests never wait for a turn to
  // be synced.
  // It is declared before every member that holds a lease.
  Workers conversation_thread_{"conversations", 1};
  Workers registry_thread_{"registry", 1};
  Workers package_thread_{"packages", 1};
  Workers backup_thread_{"backup", 1};
  Workers tokenizers_{"tokenizer", 2};  // Two, so that one long prompt does not hold up the rest.
  Workers phonemizers_{"phonemes", 2};  // They wait for espeak-ng.
  Registry registry_;                   // This and models_ belong to the registry thread.
  ModelCache models_{registry_, operators_};
  ConversationStore conversations_;  // This and locks_ belong to the conversations thread.
  ConversationLocks locks_{conversation_thread_};
  Scheduler scheduler_;
};

}  // namespace hearth
