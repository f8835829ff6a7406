// What each request does, and on which thread.
//
//   status    the loop
//   add       copier (copy, verify) -> librarian (record)
//   generate  queue -> librarian (find, map) -> tokenizers -> scheduler
//   a turn    scribe (its lock) -> queue -> scribe (history) -> as generate -> scribe (store)
//   run       queue -> librarian (find, map) -> tokenizers -> scheduler, reader (the inputs)
//   speech    librarian (find, map) -> tokenizers (the prompt) -> scheduler
//   embed     queue -> librarian (find, map) -> tokenizers -> scheduler
//   check     librarian (find, map) -> copier (verify) -> scheduler
//   tokenize  queue -> librarian (find, map) -> tokenizers
//   fork, rewind, delete, forget
//             scribe -> librarian, tokenizers (what remains) -> scheduler, kv-writer (erase KV)
//             -> scribe (delete the turns)
//   list and show conversations
//             scribe, and for show the queue
//   backup, restore
//             archivist, which waits for the pieces that it gives the scribe and the librarian
//   the rest  librarian
//
// "queue" is the PreparationQueue, and then the scheduler if the request takes much memory.
//
// The public functions belong to the loop's thread, but any thread may call CallsChanged.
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
#include "daemon/registry/model_cache.h"
#include "daemon/registry/registry.h"
#include "daemon/requests/forget_gate.h"
#include "daemon/scheduler/policy/preparation_queue.h"
#include "daemon/scheduler/scheduler.h"

namespace hearth {

struct PreparedJob;

class Service : public CallHandler {
 public:
  // `config` has its defaults applied, and names its kernel set.
  Service(const Config& config, const OperatorSet& operators, Registry registry,
          ConversationStore conversations);
  ~Service() override;

  void Handle(std::shared_ptr<Call> call, ipc::Request request, UniqueFd file) override;
  void CallsChanged() override;
  Ledger& ledger() override { return ledger_; }

  // Also reads the folder of read-only packages again.
  void Reconfigure(const Config& config);
  // Computes no more, and stores the turns that have ended: their KV is about to be saved.
  void Stop();
  void Shrink() { scheduler_.Shrink(); }
  ipc::DaemonStatus status() const { return scheduler_.status(); }

  // Whether the scheduler, the librarian and the scribe have all got on since the last call.
  bool HasProgressed();

 private:
  using CallPtr = std::shared_ptr<const Call>;
  using ModelPtr = std::shared_ptr<const ServedModel>;
  using Lease = ConversationLocks::Lease;
  using Ticket = PreparationQueue::TicketPtr;
  using ModelTask = std::function<Status(const ModelPtr&, const Ticket&)>;

  // Runs `task` on one of `workers`. If it fails, that ends the call.
  static Status Defer(Workers& workers, const CallPtr& call, std::function<Status()> task);
  // The same for a call that has changed nothing yet, and so may end where it waits.
  static Status DeferCancellable(Workers& workers, const CallPtr& call,
                                 std::function<Status()> task);

  // Each of these either fails, or sees to it that the call is ended.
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
  // These three run on the librarian.
  void ApplyModelSettings(const std::shared_ptr<const Config>& config);
  void Retire(const std::string& name);
  void Preload(std::optional<std::string_view> only);

  // ---- conversation_requests.cpp
  Status ListConversations(const CallPtr& call, const std::string& model);
  Status ShowConversation(const CallPtr& call, const ipc::ConversationName& name);
  Status ForkConversation(const CallPtr& call, const ipc::ForkConversation& request);
  Status RewindConversation(const CallPtr& call, const ipc::RewindConversation& request);
  Status DeleteConversation(const CallPtr& call, const ipc::ConversationName& name);
  // Gives a dynamic user the conversations that were stored under its bare uid.
  void MoveToAccount(uid_t uid, uid_t account);
  Status Forget(const std::shared_ptr<Call>& call, const ipc::Forget& request);
  // On the scribe, with the lease: erases all of the conversation's KV but that of its first
  // `turns`, and then runs `then` on the scribe.
  Status RetainKv(const CallPtr& call, const ConversationKey& key, int turns,
                  std::function<Status()> then);
  MemoryManager::Erased ThenOnConversationThread(const CallPtr& call, std::function<Status()> task);
  // Runs `task` on the scribe, once the conversation's earlier requests have ended.
  Status WithConversation(const CallPtr& call, const std::string& model, const std::string& id,
                          bool erases, std::function<Status(const ConversationKey&, Lease)> task);
  Status ReplyWithConversation(const Call& call, const ConversationKey& key);

  // ---- backup_requests.cpp
  Status BackUpOrRestore(const CallPtr& call, bool restores, UniqueFd file);

  // ---- compute_requests.cpp
  Status Tokenize(const CallPtr& call, ipc::Tokenize request);
  Status Generate(const CallPtr& call, ipc::Generate request);
  Status Run(const CallPtr& call, ipc::Run request, UniqueFd file);
  Status Transcribe(const CallPtr& call, ipc::Transcribe request);
  Status Embed(const CallPtr& call, ipc::Embed request);
  // Maps the model on the librarian, and then runs `task` on a tokenizer thread.
  Status WithModel(const CallPtr& call, const std::string& name, const Ticket& ticket,
                   ModelTask task);
  // Runs `task` once the queue lets the call go, and there is room for its `working_bytes`.
  Status Enqueue(const CallPtr& call, bool uses_database, uint64_t working_bytes,
                 PreparationQueue::Task task);
  // Enqueue, and then WithModel.
  Status Prepare(const CallPtr& call, const std::string& name, uint64_t working_bytes,
                 ModelTask task);
  // `bytes` is about what the job has on the heap.
  Status Submit(std::unique_ptr<ModelJob> job, const Ticket& ticket, uint64_t bytes);
  Status SubmitGeneration(const CallPtr& call, const ModelPtr& model, const Ticket& ticket,
                          PreparedJob job);
  Status TakeTurn(const CallPtr& call, const std::shared_ptr<ipc::Generate>& request,
                  const std::shared_ptr<const Config>& config, const ConversationKey& key,
                  const Lease& lease, const Ticket& ticket);

  Status CheckModelName(const Call& call, const std::string& name) const;

  Ledger ledger_;  // Before all that holds a call.
  std::shared_ptr<const Config> config_;
  std::shared_ptr<const Config> registry_config_;
  const OperatorSet& operators_;
  // Each call holds its user's, so their use counts are the open requests.
  std::map<uid_t, std::shared_ptr<const int>> tickets_;
  ForgetGate forget_gate_;
  uint64_t seen_progress_ = UINT64_MAX;
  std::atomic<int> unanswered_ = 0;  // Of the two that HasProgressed has asked.
  std::atomic<bool> deletion_progressed_ = false;
  std::atomic<bool> sweep_posted_ = false;

  PreparationQueue queue_{ledger_};  // Before all that holds a ticket.

  // It has the conversations, so that no request outside one waits for a turn to be synced.
  Workers conversation_thread_{"conversations", 1};  // Before all that holds a lease.
  Workers registry_thread_{"registry", 1};
  Workers package_thread_{"packages", 1};
  Workers backup_thread_{"backup", 1};
  Workers tokenizers_{"tokenizer", 2};  // Two, so that one long prompt does not hold up the rest.
  Registry registry_;                   // This and the next are the librarian's.
  ModelCache models_{registry_, operators_};
  ConversationStore conversations_;  // This and the next are the scribe's.
  ConversationLocks locks_{conversation_thread_};
  Scheduler scheduler_;
};

}  // namespace hearth
