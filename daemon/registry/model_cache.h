// The registered models that are mapped, for as long as a request or the scheduler holds them.
// Belongs to the registry's thread, so that a package cannot be deleted between finding it and
// mapping it.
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

// Requests hold one of these, and so finish on the weights that they began with.
struct ServedModel {
  std::string name;
  std::shared_ptr<const Model> model;
  std::string text_hash;
  Path path;
  ino_t inode = 0;
  // Its name was removed or now means another package, or its file is damaged.
  mutable std::atomic<bool> retired = false;

  const std::string& hash() const { return model->info().content_hash; }
};

class ModelCache {
 public:
  ModelCache(Registry& registry, const OperatorSet& operators)
      : registry_(registry), operators_(operators) {}

  Result<std::shared_ptr<const ServedModel>> Load(const std::string& name);

  // The next Load of `name` asks the registry again.
  void Retire(const std::string& name);

 private:
  static bool IsCurrent(const ServedModel& served);
  Result<std::shared_ptr<ServedModel>> Map(const std::string& name, const Registry::Entry& entry);

  Registry& registry_;
  const OperatorSet& operators_;
  std::map<std::string, std::weak_ptr<ServedModel>> loaded_;
};

// Logs the cause, and tells the caller what to do about it.
Failure CannotLoad(const std::string& name, const Error& cause);

// Refuses a foreign file by its first bytes, to spare copying gigabytes of it. Other faults pass.
Status CheckMagic(int file);

// Validates the package, checks its hash, and describes it. Reads the whole file.
Result<ipc::ModelInfo> InspectPackage(const IncomingPackage& package, const std::string& name,
                                      const OperatorSet& operators);

// The packages of a read-only folder, by their files' stems. It logs and leaves out a bad one, and
// reads no weights.
Registry::ModelDir ScanModelDir(const Path& folder, const OperatorSet& operators);

}  // namespace hearth
