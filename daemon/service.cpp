#include "daemon/service.h"

#include <unistd.h>

#include <utility>

#include "daemon/graph_inputs.h"
#include "daemon/prepare.h"
#include "engine/base/log.h"
#include "engine/base/memory.h"

namespace hearth {
namespace {

// Runs `task` on one of `workers`. If it fails, that ends the call.
Status Defer(Workers& workers, const std::shared_ptr<const Call>& call,
             std::function<Status()> task) {
  workers.Post([call, task = std::move(task)] {
    try {
      if (const Status done = task(); !done) call->Refuse(done.error());
    } catch (const std::exception& error) {
      call->Refuse({ErrorCode::kInternal, error.what()});
    }
  });
  return {};
}

Status Reply(const Call& call, ipc::Event event) {
  call.Finish(std::move(event));
  return {};
}

Status ReplyWithModel(const Call& call, const ipc::ModelInfo& model) {
  ipc::Event event;
  *event.mutable_model() = model;
  return Reply(call, std::move(event));
}

Status CheckMayChangeRegistry(const Call& call) {
  if (call.uid() == 0 || call.uid() == geteuid()) return {};
  return Fail(ErrorCode::kPermissionDenied,
              "permission denied: only root and the daemon's user may change the registry");
}

}  // namespace

Service::Service(const Config& config, const OperatorSet& operators, Registry registry)
    : config_(config), operators_(operators), registry_(std::move(registry)), scheduler_(config) {}

// Tasks post to other workers, so all must stop before any is destroyed.
Service::~Service() {
  copier_.Stop();
  librarian_.Stop();
  tokenizers_.Stop();
}

void Service::Handle(std::shared_ptr<Call> call, ipc::Request request, UniqueFd file) {
  const Status routed = Route(call, std::move(request), std::move(file));
  if (!routed) call->Refuse(routed.error());
}

Status Service::Route(const CallPtr& call, ipc::Request request, UniqueFd file) {
  switch (request.body_case()) {
    case ipc::Request::kGetStatus: return GetStatus(call);
    case ipc::Request::kAddModel:
      return AddModel(call, request.add_model().name(), std::move(file));
    case ipc::Request::kListModels: return ListModels(call);
    case ipc::Request::kShowModel: return ShowModel(call, request.show_model().name());
    case ipc::Request::kRemoveModel: return RemoveModel(call, request.remove_model().name());
    case ipc::Request::kTokenize: return Tokenize(call, std::move(*request.mutable_tokenize()));
    case ipc::Request::kGenerate: return Generate(call, std::move(*request.mutable_generate()));
    case ipc::Request::kRun: return Run(call, std::move(*request.mutable_run()), std::move(file));
    case ipc::Request::kHello: return Fail(ErrorCode::kInvalidArgument, "Hello was sent twice");
    case ipc::Request::kCancel:
    case ipc::Request::BODY_NOT_SET: break;
  }
  return Fail(ErrorCode::kUnsupported, "this daemon does not know the request; upgrade hearthd");
}

Status Service::GetStatus(const CallPtr& call) {
  return Defer(librarian_, call, [this, call] {
    ipc::Event event;
    ipc::DaemonStatus& status = *event.mutable_status();
    status.set_version(HEARTH_VERSION);
    status.set_pid(getpid());
    status.set_kernel_set(config_.kernel_set);
    status.set_threads(config_.threads);
    for (const std::string& name : models_.LoadedNames()) status.add_loaded_models(name);
    status.set_kv_bytes(scheduler_.kv_bytes());
    status.set_memory_budget_bytes(config_.memory_budget);
    status.set_private_memory_bytes(PrivateMemoryBytes());
    status.set_active_requests(scheduler_.active_jobs());
    status.set_paused_requests(scheduler_.paused_jobs());
    return Reply(*call, std::move(event));
  });
}

Status Service::AddModel(const CallPtr& call, const std::string& name, UniqueFd file) {
  HEARTH_TRY(CheckMayChangeRegistry(*call));
  HEARTH_TRY(CheckName("model name", name));
  if (!file) return Fail(ErrorCode::kInvalidArgument, "no descriptor came with the request");
  const auto source = std::make_shared<UniqueFd>(std::move(file));
  return Defer(copier_, call, [this, call, name, source]() -> Status {
    HEARTH_TRY(CheckMagic(source->get()));
    // The copy is what gets verified, since the client can still change the source.
    HEARTH_ASSIGN(IncomingPackage copy,
                  registry_.store().Receive(source->get(), [&] { return call->cancelled(); }));
    HEARTH_ASSIGN(const ipc::ModelInfo model, InspectPackage(copy, name, operators_));
    const auto package = std::make_shared<IncomingPackage>(std::move(copy));
    return Defer(librarian_, call, [this, call, model, package]() -> Status {
      HEARTH_TRY(registry_.Add(model, std::move(*package)));
      Retire(model.name());
      Log(LogLevel::kInfo, "uid {} added model '{}' ({})", call->uid(), model.name(),
          model.content_hash());
      return ReplyWithModel(*call, model);
    });
  });
}

Status Service::ListModels(const CallPtr& call) {
  return Defer(librarian_, call, [this, call]() -> Status {
    HEARTH_ASSIGN(const auto models, registry_.List());
    ipc::Event event;
    event.mutable_models()->mutable_models()->Assign(models.begin(), models.end());
    return Reply(*call, std::move(event));
  });
}

Status Service::ShowModel(const CallPtr& call, const std::string& name) {
  HEARTH_TRY(CheckName("model name", name));
  return Defer(librarian_, call, [this, call, name]() -> Status {
    HEARTH_ASSIGN(const ipc::ModelInfo model, registry_.Find(name));
    return ReplyWithModel(*call, model);
  });
}

Status Service::RemoveModel(const CallPtr& call, const std::string& name) {
  HEARTH_TRY(CheckMayChangeRegistry(*call));
  HEARTH_TRY(CheckName("model name", name));
  return Defer(librarian_, call, [this, call, name]() -> Status {
    HEARTH_TRY(registry_.Remove(name));
    Retire(name);
    Log(LogLevel::kInfo, "uid {} removed model '{}'", call->uid(), name);
    return Reply(*call, {});
  });
}

Status Service::Tokenize(const CallPtr& call, ipc::Tokenize request) {
  const std::string name = request.model();
  return WithModel(call, name, [call, request = std::move(request)](const auto& model) -> Status {
    if (call->cancelled()) return Fail(ErrorCode::kIo, "the request was cancelled");
    HEARTH_ASSIGN(const auto tokens,
                  TokenizeText(*model, request.text(), /*starts_sequence=*/true));
    ipc::Event event;
    event.mutable_output()->mutable_tokens()->Assign(tokens.begin(), tokens.end());
    return Reply(*call, std::move(event));
  });
}

Status Service::Generate(const CallPtr& call, ipc::Generate request) {
  if (!config_.speculation) request.set_speculate(false);
  const std::string name = request.model();
  auto submit = [this, call, request = std::move(request)](const auto& model) -> Status {
    // A cancelled job only has to finish, and needs no tokens for that.
    HEARTH_ASSIGN(JobSpec spec, call->cancelled() ? JobSpec() : PrepareJob(*model, request));
    scheduler_.Submit(Job(call, model, std::move(spec)));
    return {};
  };
  return WithModel(call, name, std::move(submit));
}

Status Service::Run(const CallPtr& call, ipc::Run request, UniqueFd file) {
  const std::string name = request.model();
  const auto source = std::make_shared<UniqueFd>(std::move(file));
  return WithModel(
      call, name, [this, call, source, request = std::move(request)](const auto& model) -> Status {
        if (model->model->graph() == nullptr) {
          return Fail(ErrorCode::kUnsupported,
                      "model '{}' generates text; it does not run on tensors", model->name);
        }
        HEARTH_ASSIGN(auto inputs, ReadInputs(request, source->get(), scheduler_.tensor_memory()));
        scheduler_.Submit(GraphJob(call, model, request.priority(), std::move(inputs)));
        return {};
      });
}

Status Service::WithModel(const CallPtr& call, const std::string& name, ModelTask task) {
  HEARTH_TRY(CheckName("model name", name));
  return Defer(librarian_, call, [this, call, name, task = std::move(task)]() mutable -> Status {
    HEARTH_ASSIGN(const auto model, models_.Load(name));
    return Defer(tokenizers_, call, [model, task = std::move(task)] { return task(model); });
  });
}

void Service::Retire(const std::string& name) {
  models_.Retire(name);
  scheduler_.Wake();
}

}  // namespace hearth
