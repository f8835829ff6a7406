// The Service's requests that use a model.
#include <utility>

#include "daemon/graph_inputs.h"
#include "daemon/prepare.h"
#include "daemon/scheduler/embedding_job.h"
#include "daemon/scheduler/graph_job.h"
#include "daemon/scheduler/transcription_job.h"
#include "daemon/service.h"
#include "engine/package/package.h"

namespace hearth {
namespace {

Result<std::vector<TokenId>> TokensOf(const ServedModel& model, const ipc::Tokenize& request) {
  // It reaches no step, which would verify the package.
  if (const Status sound = model.model->package().VerifyMetadata(); !sound)
    return CannotLoad(model.name, sound.error());
  if (!request.has_chat()) return TokenizeText(model, request.text(), /*starts_sequence=*/true);
  ipc::Generate generate;
  *generate.mutable_chat() = request.chat();
  HEARTH_ASSIGN(Prompt prompt, BuildPrompt(model, generate, {}, /*context_length=*/0));
  return std::move(prompt.tokens);
}

}  // namespace

Status Service::WithModel(const CallPtr& call, const std::string& name,
                          std::function<Status(const ModelPtr&)> task) {
  HEARTH_ASSIGN(const ModelPtr model, models_.Load(name));
  return Defer(tokenizers_, call, [call, model, task = std::move(task)] {
    if (!call->cancelled()) return task(model);
    call->FinishCancelled();
    return Status();
  });
}

Status Service::Tokenize(const CallPtr& call, ipc::Tokenize request) {
  HEARTH_TRY(CheckModelName(*call, request.model()));
  const auto shared = std::make_shared<const ipc::Tokenize>(std::move(request));
  return Defer(librarian_, call, [this, call, shared] {
    return WithModel(call, shared->model(), [call, shared](const ModelPtr& model) -> Status {
      HEARTH_ASSIGN(const auto tokens, TokensOf(*model, *shared));
      ipc::Event event;
      event.mutable_output()->mutable_tokens()->Assign(tokens.begin(), tokens.end());
      return call->Reply(std::move(event));
    });
  });
}

Status Service::Submit(const CallPtr& call, const ModelPtr& model, JobSpec spec) {
  HEARTH_ASSIGN(auto job, GenerationJob::Create(call, model, std::move(spec),
                                                scheduler_.EmptyCache(*model->model)));
  scheduler_.Submit(std::move(job));
  return {};
}

Status Service::Generate(const CallPtr& call, ipc::Generate request) {
  HEARTH_TRY(CheckModelName(*call, request.model()));
  if (!config_->speculation) request.set_speculate(false);
  const auto shared = std::make_shared<const ipc::Generate>(std::move(request));
  if (shared->has_conversation()) {
    return WithConversation(call, shared->model(), shared->conversation(), /*erases=*/false,
                            std::bind_front(&Service::TakeTurn, this, call, shared));
  }
  return Defer(librarian_, call, [this, call, shared] {
    return WithModel(call, shared->model(), [this, call, shared](const ModelPtr& model) -> Status {
      HEARTH_ASSIGN(PreparedJob job, PrepareJob(*model, *shared, {}, scheduler_.budget()));
      job.spec.same_prompt = shared->same_prompt();
      return Submit(call, model, std::move(job.spec));
    });
  });
}

// The lease goes along until the turn is stored, or has failed.
Status Service::TakeTurn(const CallPtr& call, const std::shared_ptr<const ipc::Generate>& request,
                         const ConversationKey& key, const Lease& lease) {
  HEARTH_TRY(conversations_.MakeRoomFor(key));
  HEARTH_ASSIGN(History history, conversations_.Load(key));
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
  const auto submit = [=, this, history = std::make_shared<History>(std::move(history))](
                          const ModelPtr& model) -> Status {
    HEARTH_ASSIGN(PreparedJob job,
                  PrepareJob(*model, *request, std::move(*history), scheduler_.budget()));
    job.spec.conversation = key.Label();
    job.spec.record = [this, call, store, turns = std::move(job.new_turns)](Answer answer) {
      static_cast<void>(Defer(scribe_, call, std::bind_front(store, turns, std::move(answer))));
    };
    return Submit(call, model, std::move(job.spec));
  };
  return Defer(librarian_, call, [=, this] { return WithModel(call, key.model, submit); });
}

Status Service::Run(const CallPtr& call, ipc::Run request, UniqueFd file) {
  HEARTH_TRY(CheckModelName(*call, request.model()));
  const auto shared = std::make_shared<const ipc::Run>(std::move(request));
  const auto submit = [this, call, shared, source = std::make_shared<UniqueFd>(std::move(file))](
                          const ModelPtr& model) -> Status {
    if (model->model->graph() == nullptr) {
      return Fail(ErrorCode::kUnsupported, "model '{}' {}; it does not run on tensors", model->name,
                  model->model->program() != nullptr ? "generates text" : "has several graphs");
    }
    HEARTH_TRY(scheduler_.budget().RoomBeside(*model->model));
    HEARTH_ASSIGN(auto inputs, ReadInputs(*shared, source->get(), scheduler_.tensor_memory()));
    scheduler_.Submit(
        std::make_unique<GraphJob>(call, model, shared->priority(), std::move(inputs)));
    return {};
  };
  return Defer(librarian_, call,
               [this, call, shared, submit] { return WithModel(call, shared->model(), submit); });
}

Status Service::Embed(const CallPtr& call, ipc::Embed request) {
  HEARTH_TRY(CheckModelName(*call, request.model()));
  const auto shared = std::make_shared<const ipc::Embed>(std::move(request));
  return Defer(librarian_, call, [this, call, shared] {
    return WithModel(call, shared->model(), [this, call, shared](const ModelPtr& model) -> Status {
      HEARTH_TRY(scheduler_.budget().RoomBeside(*model->model));
      const std::vector<std::string_view> texts(shared->texts().begin(), shared->texts().end());
      HEARTH_ASSIGN(Embedder embedder, Embedder::Start(model->model, texts, shared->truncate()));
      scheduler_.Submit(
          std::make_unique<EmbeddingJob>(call, model, shared->priority(), std::move(embedder)));
      return {};
    });
  });
}

Status Service::Transcribe(const CallPtr& call, ipc::Transcribe request) {
  HEARTH_TRY(CheckModelName(*call, request.model()));
  const auto shared = std::make_shared<const ipc::Transcribe>(std::move(request));
  return Defer(librarian_, call, [this, call, shared] {
    return WithModel(call, shared->model(), [this, call, shared](const ModelPtr& model) -> Status {
      HEARTH_ASSIGN(auto job, TranscriptionJob::Create(call, model, *shared, scheduler_.budget(),
                                                       scheduler_.pages()));
      scheduler_.Submit(std::move(job));
      return {};
    });
  });
}

}  // namespace hearth
