// The Service's requests about the registry.
#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "daemon/base/names.h"
#include "daemon/config/permissions.h"
#include "daemon/requests/service.h"
#include "daemon/scheduler/jobs/check_job.h"
#include "daemon/scheduler/jobs/load_job.h"
#include "engine/base/log.h"
#include "engine/package/package.h"

namespace hearth {
namespace {

// Ample for sqlite's journal and new pages.
constexpr uint64_t kRegistryChangeBytes = 256 << 10;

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
  if (const std::string& model = ResolveAlias(config_->models, name); model != name)
    return Fail(ErrorCode::kAlreadyExists, "'{}' is configured as an alias of '{}'", name, model);
  if (!file) {
    return Fail(ErrorCode::kInvalidArgument,
                "no descriptor came with the request, or the daemon has too many open files");
  }
  const auto source = std::make_shared<UniqueFd>(std::move(file));
  return Defer(package_thread_, call, [this, call, name, source]() -> Status {
    HEARTH_TRY(CheckMagic(source->get()));
    if (struct stat info{}; fstat(source->get(), &info) == 0)
      scheduler_.EvictFromDisk(info.st_size + kRegistryChangeBytes);
    // The copy is what gets verified, since the client can still change the source.
    HEARTH_ASSIGN(IncomingPackage copy,
                  registry_.store().Receive(source->get(), [&] { return call->cancelled(); }));
    HEARTH_ASSIGN(const ipc::ModelInfo model, InspectPackage(copy, name, operators_));
    registry_.store().Compare(copy, model.content_hash());
    const auto package = std::make_shared<IncomingPackage>(std::move(copy));
    return Defer(registry_thread_, call, [this, call, model, package]() -> Status {
      HEARTH_TRY(registry_.Add(model, std::move(*package)));
      Retire(model.name());
      Log(LogLevel::kInfo, "uid {} added model '{}' ({})", call->uid(), model.name(),
          model.content_hash());
      return ReplyWithModel(*call, model.name());
    });
  });
}

Status Service::ListModels(const CallPtr& call) {
  return Defer(registry_thread_, call, [this, call, config = config_]() -> Status {
    HEARTH_ASSIGN(const auto models, registry_.List());
    ipc::Event event;
    ipc::ModelList& list = *event.mutable_models();
    for (const ipc::ModelInfo& model : models) {
      if (CheckMayUse(*config, call->peer(), model.name()))
        *list.add_models() = AsConfigured(model);
    }
    return call->Reply(std::move(event));
  });
}

Status Service::ShowModel(const CallPtr& call, const std::string& name) {
  HEARTH_TRY(CheckModelName(*call, name));
  return Defer(registry_thread_, call, [this, call, name] { return ReplyWithModel(*call, name); });
}

Status Service::RemoveModel(const CallPtr& call, const std::string& name) {
  HEARTH_TRY(CheckMayChangeRegistry(*config_, call->peer()));
  HEARTH_TRY(CheckName("model name", name));
  return Defer(registry_thread_, call, [this, call, name]() -> Status {
    scheduler_.EvictFromDisk(kRegistryChangeBytes);
    HEARTH_TRY(registry_.Remove(name));
    Retire(name);
    Log(LogLevel::kInfo, "uid {} removed model '{}'", call->uid(), name);
    return call->Reply({});
  });
}

Status Service::RollBackModel(const CallPtr& call, const std::string& name) {
  HEARTH_TRY(CheckMayChangeRegistry(*config_, call->peer()));
  HEARTH_TRY(CheckName("model name", name));
  return Defer(registry_thread_, call, [this, call, name]() -> Status {
    scheduler_.EvictFromDisk(kRegistryChangeBytes);
    HEARTH_TRY(registry_.RollBack(name));
    Retire(name);
    Log(LogLevel::kInfo, "uid {} rolled back model '{}'", call->uid(), name);
    return ReplyWithModel(*call, name);
  });
}

Status Service::CheckModel(const CallPtr& call, const std::string& name) {
  HEARTH_TRY(CheckModelName(*call, name));
  return Defer(registry_thread_, call, [this, call, name]() -> Status {
    HEARTH_ASSIGN(const ModelPtr model, models_.Load(name));
    return Defer(package_thread_, call, [this, call, model]() -> Status {
      if (model->base) HEARTH_TRY(model->base->model->package().VerifyContent());
      HEARTH_TRY(model->model->package().VerifyContent());
      if (!HasAnswers(*model->model)) return ReplyChecked(*call);
      HEARTH_TRY(scheduler_.budget().RoomBeside(*model->model));
      scheduler_.Submit(std::make_unique<CheckJob>(call, model, scheduler_.pages()));
      return {};
    });
  });
}

Status Service::CheckRegistry(const CallPtr& call) {
  return Defer(registry_thread_, call, [this, call, config = config_]() -> Status {
    HEARTH_TRY(registry_.Check([&](const std::string& name) {
      return CheckMayUse(*config, call->peer(), name).has_value();
    }));
    return Defer(conversation_thread_, call, [this, call]() -> Status {
      HEARTH_TRY(conversations_.Check());
      return ReplyChecked(*call);
    });
  });
}

void Service::ApplyModelSettings(const std::shared_ptr<const Config>& config) {
  registry_config_ = config;
  for (const std::string& name : registry_.SetModelDir(ScanModelDir(config->model_dir, operators_)))
    models_.Retire(name);
  for (const auto& [name, settings] : config->models) {
    for (const std::string& alias : settings.aliases) {
      if (registry_.Find(alias))
        Log(LogLevel::kError, "model '{}' is hidden by an alias of '{}'", alias, name);
    }
  }
  Preload(std::nullopt);
  LogDraftRefusals(std::nullopt);
}

void Service::Retire(const std::string& name) {
  models_.Retire(name);
  Preload(name);
  LogDraftRefusals(name);
}

// Pins are all set anew. A model that is not there yet is loaded when it is added.
void Service::Preload(std::optional<std::string_view> only) {
  Budget budget = scheduler_.budget();
  budget.pins = std::make_shared<Pins>();
  Pins::Models pinned, preloaded;
  for (const bool pins : {true, false}) {
    for (const auto& [name, settings] : registry_config_->models) {
      // An adapter is unloaded with its base.
      const auto is_adapter_of_it = [&](const Registry::Entry& entry) {
        return entry.info.base() == *only;
      };
      const bool is_due =
          !only || name == *only || registry_.Find(name).map(is_adapter_of_it).value_or(false);
      if (settings.pin != pins || !(pins || (settings.preload && is_due))) continue;
      const Result<ModelPtr> model = models_.Load(name);
      const Result<uint64_t> room =
          model.and_then([&](const ModelPtr& each) { return budget.RoomBeside(*each->model); });
      if (!room && is_due) {
        Log(LogLevel::kError, "cannot {} model '{}': {}", pins ? "pin" : "preload", name,
            room.error().message);
      }
      if (!room) continue;
      if (is_due) preloaded.push_back(*model);
      if (pins) pinned.push_back(*model);
      budget.pins->Set(pinned);
    }
  }
  scheduler_.budget().pins->Set(std::move(pinned));
  for (const ModelPtr& model : preloaded) {
    scheduler_.Submit(
        std::make_unique<LoadJob>(Call::WithoutClient(ipc::PRIORITY_BACKGROUND), model));
  }
  scheduler_.Wake();
}

Result<DraftModel> Service::DraftOf(const ServedModel& target) {
  const SettingsByModel& settings = registry_config_->models;
  const std::optional<std::string>& name = SettingsOf(settings, target.name).draft;
  if (!name) return DraftModel();
  HEARTH_ASSIGN(ModelPtr draft, models_.Load(ResolveAlias(settings, *name)));
  return DraftModel::For(target, std::move(draft));
}

std::string Service::DraftRefusal(const std::string& name) {
  const std::optional<std::string>& draft = SettingsOf(registry_config_->models, name).draft;
  if (!draft) return "";
  const Result<ModelPtr> target = models_.Load(name);
  if (!target) return "";
  const Result<DraftModel> usable = DraftOf(**target);
  return usable
             ? ""
             : fmt::format("'{}' cannot draft for '{}': {}", *draft, name, usable.error().message);
}

void Service::LogDraftRefusals(std::optional<std::string_view> changed) {
  const SettingsByModel& models = registry_config_->models;
  for (const auto& [name, settings] : models) {
    if (!settings.draft) continue;
    if (changed && changed != name && changed != ResolveAlias(models, *settings.draft)) continue;
    if (const std::string refusal = DraftRefusal(name); !refusal.empty())
      Log(LogLevel::kError, "{}", refusal);
  }
}

ipc::ModelInfo Service::AsConfigured(ipc::ModelInfo model) {
  const ModelSettings& settings = SettingsOf(registry_config_->models, model.name());
  if (model.has_default_sampling())
    model.mutable_default_sampling()->MergeFrom(SamplingOf(settings));
  if (settings.draft) {
    model.set_draft(*settings.draft);
    model.set_draft_refusal(DraftRefusal(model.name()));
  }
  return model;
}

Status Service::ReplyWithModel(const Call& call, const std::string& name) {
  HEARTH_ASSIGN(Registry::Entry entry, registry_.Find(name));
  ipc::Event event;
  *event.mutable_model() = AsConfigured(std::move(entry.info));
  return call.Reply(std::move(event));
}

}  // namespace hearth
