// The Service's requests about the registry.
#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "daemon/names.h"
#include "daemon/permissions.h"
#include "daemon/scheduler/check_job.h"
#include "daemon/service.h"
#include "engine/base/log.h"
#include "engine/package/package.h"

namespace hearth {
namespace {

// Ample for sqlite's journal and new pages.
constexpr uint64_t kRegistryChangeBytes = 256 << 10;

Status ReplyWithModel(const Call& call, const Result<Registry::Entry>& entry) {
  if (!entry) return Failure(entry.error());
  ipc::Event event;
  *event.mutable_model() = entry->info;
  return call.Reply(std::move(event));
}

Status ReplyChecked(const Call& call) {
  ipc::Event event;
  event.mutable_checked();
  return call.Reply(std::move(event));
}

bool HasAnswers(const Model& model) {
  const KnownAnswers* known = model.known_answers();
  return known != nullptr &&
         std::ranges::any_of(known->values, [](float value) { return std::isfinite(value); });
}

}  // namespace

Status Service::AddModel(const CallPtr& call, const std::string& name, UniqueFd file) {
  HEARTH_TRY(CheckMayChangeRegistry(*config_, call->peer()));
  HEARTH_TRY(CheckName("model name", name));
  if (!file) {
    return Fail(ErrorCode::kInvalidArgument,
                "no descriptor came with the request, or the daemon has too many open files");
  }
  const auto source = std::make_shared<UniqueFd>(std::move(file));
  return Defer(copier_, call, [this, call, name, source]() -> Status {
    HEARTH_TRY(CheckMagic(source->get()));
    if (struct stat info{}; fstat(source->get(), &info) == 0)
      scheduler_.YieldDisk(info.st_size + kRegistryChangeBytes);
    // The copy is what gets verified, since the client can still change the source.
    HEARTH_ASSIGN(IncomingPackage copy,
                  registry_.store().Receive(source->get(), [&] { return call->cancelled(); }));
    HEARTH_ASSIGN(const ipc::ModelInfo model, InspectPackage(copy, name, operators_));
    registry_.store().Compare(copy, model.content_hash());
    const auto package = std::make_shared<IncomingPackage>(std::move(copy));
    return Defer(librarian_, call, [this, call, model, package]() -> Status {
      HEARTH_TRY(registry_.Add(model, std::move(*package)));
      Retire(model.name());
      Log(LogLevel::kInfo, "uid {} added model '{}' ({})", call->uid(), model.name(),
          model.content_hash());
      return ReplyWithModel(*call, registry_.Find(model.name()));
    });
  });
}

Status Service::ListModels(const CallPtr& call) {
  return Defer(librarian_, call, [this, call, config = config_]() -> Status {
    HEARTH_ASSIGN(const auto models, registry_.List());
    ipc::Event event;
    ipc::ModelList& list = *event.mutable_models();
    for (const ipc::ModelInfo& model : models) {
      if (CheckMayUse(*config, call->peer(), model.name())) *list.add_models() = model;
    }
    return call->Reply(std::move(event));
  });
}

Status Service::ShowModel(const CallPtr& call, const std::string& name) {
  HEARTH_TRY(CheckModelName(*call, name));
  return Defer(librarian_, call,
               [this, call, name] { return ReplyWithModel(*call, registry_.Find(name)); });
}

Status Service::RemoveModel(const CallPtr& call, const std::string& name) {
  HEARTH_TRY(CheckMayChangeRegistry(*config_, call->peer()));
  HEARTH_TRY(CheckName("model name", name));
  return Defer(librarian_, call, [this, call, name]() -> Status {
    scheduler_.YieldDisk(kRegistryChangeBytes);
    HEARTH_TRY(registry_.Remove(name));
    Retire(name);
    Log(LogLevel::kInfo, "uid {} removed model '{}'", call->uid(), name);
    return call->Reply({});
  });
}

Status Service::RollBackModel(const CallPtr& call, const std::string& name) {
  HEARTH_TRY(CheckMayChangeRegistry(*config_, call->peer()));
  HEARTH_TRY(CheckName("model name", name));
  return Defer(librarian_, call, [this, call, name]() -> Status {
    scheduler_.YieldDisk(kRegistryChangeBytes);
    HEARTH_TRY(registry_.RollBack(name));
    Retire(name);
    Log(LogLevel::kInfo, "uid {} rolled back model '{}'", call->uid(), name);
    return ReplyWithModel(*call, registry_.Find(name));
  });
}

Status Service::CheckModel(const CallPtr& call, const std::string& name) {
  HEARTH_TRY(CheckModelName(*call, name));
  return Defer(librarian_, call, [this, call, name]() -> Status {
    HEARTH_ASSIGN(const ModelPtr model, models_.Load(name));
    return Defer(copier_, call, [this, call, model]() -> Status {
      HEARTH_TRY(model->model->package().VerifyContent());
      if (!HasAnswers(*model->model)) return ReplyChecked(*call);
      HEARTH_TRY(scheduler_.budget().RoomBeside(*model->model));
      scheduler_.Submit(std::make_unique<CheckJob>(call, model, scheduler_.pages()));
      return {};
    });
  });
}

Status Service::CheckRegistry(const CallPtr& call) {
  return Defer(librarian_, call, [this, call, config = config_]() -> Status {
    HEARTH_TRY(registry_.Check([&](const std::string& name) {
      return CheckMayUse(*config, call->peer(), name).has_value();
    }));
    return Defer(scribe_, call, [this, call]() -> Status {
      HEARTH_TRY(conversations_.Check());
      return ReplyChecked(*call);
    });
  });
}

void Service::ReadImage() {
  librarian_.Post(0, [this, folder = config_->model_dir] {
    for (const std::string& name : registry_.SetImage(InspectImage(folder, operators_)))
      Retire(name);
  });
}

void Service::Retire(const std::string& name) {
  models_.Retire(name);
  scheduler_.Wake();
}

}  // namespace hearth
