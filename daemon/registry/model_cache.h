// Maps models on demand. A model stays mapped for as long as a request or the scheduler holds it.
// Belongs to the registry thread, so that a package cannot be deleted between being looked up and
// being mapped.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <map>
#include <memory>
#include <string>

#include "daemon/registry/registry.h"
#include "engine/generic/ops/operator_set.h"
#include "engine/model/model.h"

namespace hearth {

// A mapped model. Each request holds one, and so finishes on the weights that it started with.
struct ServedModel {
  std::string name;
  std::shared_ptr<const Model> model;
  std::string text_hash;
  Path path;
  ino_t inode = 0;
  std::shared_ptr<const ServedModel> base;  // Null unless the model is an adapter.
  // Set when the name is removed or now refers to another package, or the file is damaged.
  mutable std::atomic<bool> retired = false;

  bool is_retired() const { return retired || (base && base->retired); }
  const std::string& hash() const { return model->info().content_hash; }
};

class ModelCache {
 public:
  ModelCache(Registry& registry, const OperatorSet& operators)
      : registry_(registry), operators_(operators) {}

  Result<std::shared_ptr<const ServedModel>> Load(const std::string& name);

  // Marks the mapped model as retired, so that the next Load of `name` asks the registry again.
  void Retire(const std::string& name);

 private:
  static bool IsCurrent(const ServedModel& served);
  Result<std::shared_ptr<ServedModel>> Map(const Registry::Entry& entry);
  Result<std::shared_ptr<const ServedModel>> LoadBase(const std::string& hash);

  Registry& registry_;
  const OperatorSet& operators_;
  // By name. A base is also here by "@" and its hash, since it may be an earlier version.
  std::map<std::string, std::weak_ptr<ServedModel>> loaded_;
};

// Logs the cause, and returns an error that tells the client what to do about it.
Failure CannotLoad(const std::string& name, const Error& cause);

// Rejects a file that does not start like a package, to avoid copying gigabytes of it. It detects
// no other fault.
Status CheckMagic(int file);

// Validates the package, checks its hash, and describes it. Reads the whole file.
Result<ipc::ModelInfo> InspectPackage(const IncomingPackage& package, const std::string& name,
                                      const OperatorSet& operators);

// Returns the packages in `model_dir`, named by their files' stems. A bad package is logged and
// skipped. No weights are read.
Registry::ModelDir ScanModelDir(const Path& folder, const OperatorSet& operators);

}  // namespace hearth
