// The Service's requests that use a model.
#include <malloc.h>

#include <utility>

#include "daemon/requests/pictures.h"
#include "daemon/requests/prepare.h"
#include "daemon/requests/service.h"
#include "daemon/requests/working_memory.h"
#include "daemon/scheduler/jobs/embedding_job.h"
#include "daemon/scheduler/jobs/graph_job.h"
#include "engine/package/package.h"

namespace hearth {
namespace {

// The overhead of each text to embed, apart from its tokens.
constexpr uint64_t kEmbeddedTextBytes = 96;

Result<std::vector<TokenId>> TokensOf(const ServedModel& model, const ipc::Tokenize& request,
                                      int file) {
  // Tokenizing runs no step, so nothing else would verify the package.
  if (const Status sound = model.model->base().package().VerifyMetadata(); !sound)
    return CannotLoad(model.name, sound.error());
  if (!request.has_chat()) return TokenizeText(model, request.text(), /*starts_sequence=*/true);
  ipc::Generate generate;
  *generate.mutable_chat() = request.chat();
  HEARTH_ASSIGN(Prompt prompt, BuildPrompt(model, generate, file, {}, /*context_length=*/0));
  return std::move(prompt.tokens);
}

}  // namespace

Status Service::WithModel(const CallPtr& call, const std::string& name, const Ticket& ticket,
                          ModelTask task) {
  return DeferCancellable(registry_thread_, call, [=, this, task = std::move(task)]() -> Status {
    HEARTH_ASSIGN(const ModelPtr model, MapModel(name));
    return OnTokenizer(call, ticket, std::bind_front(task, model, ticket));
  });
}

Result<Service::ModelPtr> Service::MapModel(const std::string& name) {
  HEARTH_ASSIGN(ModelPtr model, models_.Load(name));
  scheduler_.budget().pins->Follow(model);
  return model;
}

Status Service::OnTokenizer(const CallPtr& call, const Ticket& ticket,
                            std::function<Status()> task) {
  return DeferCancellable(tokenizers_, call, [ticket, task = std::move(task)] {
    Status prepared = task();
    // Otherwise each tokenizer thread's heap would keep its peak size.
    if (ticket && ticket->is_large()) malloc_trim(0);
    return prepared;
  });
}

Status Service::Enqueue(const CallPtr& call, bool uses_database, uint64_t working_bytes,
                        PreparationQueue::Task task) {
  HEARTH_TRY(scheduler_.budget().CheckFitsAlone("preparing the request", working_bytes));
  const auto start = [this, call, task = std::move(task)](const Ticket& ticket) -> Status {
    if (!ticket->is_large()) return task(ticket);
    if (ticket->needs_room()) {
      scheduler_.AskForRoom(call, ticket->working_bytes(), [=](std::shared_ptr<void> room) {
        ticket->TakeRoom(std::move(room));
        return task(ticket);
      });
    } else {
      scheduler_.MakeRoom([=] { call->Attempt([&] { return task(ticket); }); });
    }
    return {};
  };
  queue_.Push(call, uses_database, working_bytes, start);
  return {};
}

Status Service::Prepare(const CallPtr& call, const std::string& name, uint64_t working_bytes,
                        ModelTask task) {
  HEARTH_TRY(CheckModelName(*call, name));
  return Enqueue(call, /*uses_database=*/false, working_bytes,
                 [this, call, name, task = std::move(task)](const Ticket& ticket) {
                   return WithModel(call, name, ticket, task);
                 });
}

// The next request is let go only afterwards, so that a flow's jobs arrive in order.
Status Service::Submit(std::unique_ptr<ModelJob> job, const Ticket& ticket, uint64_t bytes) {
  job->Hold(ticket);
  scheduler_.Submit(std::move(job));
  ticket->Prepared(bytes);
  return {};
}

Status Service::Tokenize(const CallPtr& call, ipc::Tokenize request, UniqueFd file) {
  HEARTH_ASSIGN(const uint64_t pixel_bytes, CheckPictureSizes(request.chat()));
  if (request.has_chat())
    AddSystemPrompt(SettingsOf(config_->models, request.model()), *request.mutable_chat());
  const auto shared = std::make_shared<const ipc::Tokenize>(std::move(request));
  return Prepare(call, shared->model(), BytesToPrepare(*shared) + BytesForPixels(pixel_bytes),
                 [call, shared, source = std::make_shared<const UniqueFd>(std::move(file))](
                     const ModelPtr& model, const Ticket&) -> Status {
                   HEARTH_ASSIGN(const auto tokens, TokensOf(*model, *shared, source->get()));
                   ipc::Event event;
                   event.mutable_output()->mutable_tokens()->Assign(tokens.begin(), tokens.end());
                   return call->Reply(std::move(event));
                 });
}

Status Service::SubmitGeneration(const CallPtr& call, const std::string& name, const Ticket& ticket,
                                 PrepareGeneration prepare) {
  return DeferCancellable(
      registry_thread_, call, [=, this, prepare = std::move(prepare)]() -> Status {
        HEARTH_ASSIGN(const ModelPtr model, MapModel(name));
        const DraftModel draft = DraftOf(*model).value_or(DraftModel());
        return OnTokenizer(call, ticket, [=, this]() -> Status {
          HEARTH_ASSIGN(PreparedJob prepared, prepare(*model));
          if (prepared.spec.generation.speculate) prepared.spec.draft = draft;
          HEARTH_ASSIGN(auto job, GenerationJob::Create(call, model, std::move(prepared.spec),
                                                        scheduler_.pages(), scheduler_.tiles()));
          return Submit(std::move(job), ticket, prepared.heap_bytes);
        });
      });
}

Status Service::Generate(const CallPtr& call, ipc::Generate request, UniqueFd file) {
  HEARTH_ASSIGN(const uint64_t pixel_bytes, CheckPictureSizes(request.chat()));
  const auto source = std::make_shared<const UniqueFd>(std::move(file));
  if (!config_->speculation) request.set_speculate(false);
  const ModelSettings& settings = SettingsOf(config_->models, request.model());
  ipc::Sampling sampling = SamplingOf(settings);
  sampling.MergeFrom(request.sampling());
  *request.mutable_sampling() = sampling;
  const auto shared = std::make_shared<ipc::Generate>(std::move(request));
  if (shared->has_conversation()) {
    HEARTH_TRY(CheckModelName(*call, shared->model()));
    const auto enqueue = [=, this, config = config_](const ConversationKey& key,
                                                     const Lease& lease) -> Status {
      HEARTH_ASSIGN(const uint64_t stored, conversations_.BytesToLoad(key));
      return Enqueue(
          call, /*uses_database=*/true,
          BytesToPrepare(*shared) + BytesForPixels(pixel_bytes) + BytesToContinue(stored),
          [=, this](const Ticket& ticket) {
            return DeferCancellable(conversation_thread_, call, [=, this] {
              return TakeTurn(call, shared, source, config, key, lease, ticket);
            });
          });
    };
    return WithConversation(call, shared->model(), shared->conversation(), /*erases=*/false,
                            enqueue);
  }
  if (shared->has_chat()) AddSystemPrompt(settings, *shared->mutable_chat());
  HEARTH_TRY(CheckModelName(*call, shared->model()));
  const auto prepare = [this, shared, source](const ServedModel& model) -> Result<PreparedJob> {
    HEARTH_ASSIGN(PreparedJob job,
                  PrepareJob(model, *shared, source->get(), {}, scheduler_.budget()));
    job.spec.same_prompt = shared->same_prompt();
    return job;
  };
  return Enqueue(call, /*uses_database=*/false,
                 BytesToPrepare(*shared) + BytesForPixels(pixel_bytes),
                 [=, this](const Ticket& ticket) {
                   return SubmitGeneration(call, shared->model(), ticket, prepare);
                 });
}

// The lease goes along until the turn is stored, or has failed.
Status Service::TakeTurn(const CallPtr& call, const std::shared_ptr<ipc::Generate>& request,
                         const SharedFile& file, const std::shared_ptr<const Config>& config,
                         const ConversationKey& key, const Lease& lease, const Ticket& ticket) {
  HEARTH_TRY(conversations_.MakeRoomFor(key));
  HEARTH_ASSIGN(History history, conversations_.Load(key));
  if (request->has_chat() && history.turns == 0)
    AddSystemPrompt(SettingsOf(config->models, key.model), *request->mutable_chat());
  const auto store = [this, call, key, lease](std::vector<stored::Turn> turns,
                                              const Answer& answer) -> Status {
    AddAnswer(answer.tokens, answer.message, turns.back());
    if (const Status stored = conversations_.Append(key, turns); !stored)
      return RetainKv(call, key, INT_MAX,
                      [error = stored.error(), lease] { return Failure(error); });
    ipc::Event event;
    *event.mutable_finish() = answer.finish;
    return call->Reply(std::move(event));
  };
  const auto prepare = [=, this, history = std::make_shared<History>(std::move(history))](
                           const ServedModel& model) -> Result<PreparedJob> {
    HEARTH_ASSIGN(PreparedJob job, PrepareJob(model, *request, file->get(), std::move(*history),
                                              scheduler_.budget()));
    job.spec.conversation = key.Label();
    job.spec.record = [this, call, store, turns = std::move(job.new_turns)](Answer answer) mutable {
      static_cast<void>(Defer(conversation_thread_, call,
                              std::bind_front(store, std::move(turns), std::move(answer))));
    };
    return job;
  };
  return SubmitGeneration(call, key.model, ticket, prepare);
}

Status Service::Run(const CallPtr& call, ipc::Run request, UniqueFd file) {
  const auto shared = std::make_shared<const ipc::Run>(std::move(request));
  const auto submit = [this, call, shared, source = std::make_shared<UniqueFd>(std::move(file))](
                          const ModelPtr& model, const Ticket& ticket) -> Status {
    if (model->model->generic() == nullptr) {
      return Fail(ErrorCode::kUnsupported, "model '{}' {}; it does not run on tensors", model->name,
                  model->model->fused() != nullptr ? "generates text" : "has several graphs");
    }
    HEARTH_TRY(scheduler_.budget().RoomBeside(*model->model));
    return Submit(std::make_unique<GraphJob>(call, model, GraphInputs(shared, std::move(*source))),
                  ticket, GraphJob::kPieceBytes);
  };
  return Prepare(call, shared->model(), /*working_bytes=*/0, submit);
}

Status Service::SubmitEmbedder(const CallPtr& call, const ModelPtr& model, const Ticket& ticket,
                               Result<Embedder> embedder, size_t texts) {
  if (!embedder) return Failure(embedder.error());
  HEARTH_TRY(scheduler_.budget().RoomBeside(*model->model));
  // A token may have a type id.
  const uint64_t bytes = embedder->tokens() * (sizeof(TokenId) + 1) + texts * kEmbeddedTextBytes;
  return Submit(std::make_unique<EmbeddingJob>(call, model, std::move(*embedder)), ticket, bytes);
}

Status Service::Embed(const CallPtr& call, ipc::Embed request) {
  const auto shared = std::make_shared<const ipc::Embed>(std::move(request));
  const auto submit = [=, this](const ModelPtr& model, const Ticket& ticket) {
    const std::vector<std::string_view> texts(shared->texts().begin(), shared->texts().end());
    return SubmitEmbedder(
        call, model, ticket,
        Embedder::Start(model->model, texts, shared->truncate(), shared->prompt_name()),
        texts.size());
  };
  return Prepare(call, shared->model(), BytesToPrepare(*shared), submit);
}

Status Service::Rerank(const CallPtr& call, ipc::Rerank request) {
  const auto shared = std::make_shared<const ipc::Rerank>(std::move(request));
  const auto submit = [=, this](const ModelPtr& model, const Ticket& ticket) {
    const std::vector<std::string_view> texts(shared->documents().begin(),
                                              shared->documents().end());
    return SubmitEmbedder(
        call, model, ticket,
        Embedder::StartReranking(model->model, shared->query(), texts, shared->truncate()),
        texts.size());
  };
  return Prepare(call, shared->model(), BytesToPrepare(*shared), submit);
}

}  // namespace hearth
