// What each request does, and on which thread.
//
//   add       copier (copy, verify) -> librarian (record)
//   generate  librarian (find, map) -> tokenizers -> scheduler
//   run       librarian (find, map) -> tokenizers (read the inputs) -> scheduler
//   tokenize  librarian (find, map) -> tokenizers
//   the rest  librarian
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "daemon/call.h"
#include "daemon/config.h"
#include "daemon/model_cache.h"
#include "daemon/registry/registry.h"
#include "daemon/scheduler/scheduler.h"
#include "daemon/workers.h"

namespace hearth {

class Service : public CallHandler {
 public:
  // `config` has its defaults applied, and names its kernel set.
  Service(const Config& config, const OperatorSet& operators, Registry registry);
  ~Service() override;

  void Handle(std::shared_ptr<Call> call, ipc::Request request, UniqueFd file) override;
  void CallsChanged() override { scheduler_.Wake(); }

 private:
  using CallPtr = std::shared_ptr<const Call>;
  using ModelTask = std::function<Status(const std::shared_ptr<const ServedModel>&)>;

  // Each of these either fails, or sees to it that the call is ended.
  Status Route(const CallPtr& call, ipc::Request request, UniqueFd file);
  Status GetStatus(const CallPtr& call);
  Status AddModel(const CallPtr& call, const std::string& name, UniqueFd file);
  Status ListModels(const CallPtr& call);
  Status ShowModel(const CallPtr& call, const std::string& name);
  Status RemoveModel(const CallPtr& call, const std::string& name);
  Status Tokenize(const CallPtr& call, ipc::Tokenize request);
  Status Generate(const CallPtr& call, ipc::Generate request);
  Status Run(const CallPtr& call, ipc::Run request, UniqueFd file);

  // Maps the model, then runs `task` on a tokenizer thread.
  Status WithModel(const CallPtr& call, const std::string& name, ModelTask task);
  void Retire(const std::string& name);

  const Config config_;
  const OperatorSet& operators_;
  Registry registry_;  // This and the cache are the librarian's.
  ModelCache models_{registry_, operators_};
  Scheduler scheduler_;
  Workers librarian_{"librarian", 1};
  Workers copier_{"copier", 1};
  Workers tokenizers_{"tokenizer", 2};  // Two, so that one long prompt does not hold up the rest.
};

}  // namespace hearth
