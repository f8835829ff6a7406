// Which name means which package. It owns the state folder, and belongs to one thread.
//
// A package is in the store before a row names it, and a row is gone before its package is, so a
// crash at any point leaves at worst a file that the next start sweeps away.
#pragma once

#include <string>
#include <vector>

#include "daemon/registry/database.h"
#include "daemon/registry/package_store.h"
#include "ipc/hearth.pb.h"

namespace hearth {

class Registry {
 public:
  // Creates the folder if need be. Refuses one that another daemon is using.
  static Result<Registry> Open(const Path& state_dir);

  // Replaces any model of that name. `model` describes `package`, which the caller has verified.
  Status Add(const ipc::ModelInfo& model, IncomingPackage package);
  Status Remove(const std::string& name);

  Result<ipc::ModelInfo> Find(const std::string& name);
  Result<std::vector<ipc::ModelInfo>> List();

  const PackageStore& store() const { return store_; }

 private:
  Registry(UniqueFd lock, Database database, PackageStore store)
      : lock_(std::move(lock)), database_(std::move(database)), store_(std::move(store)) {}

  void DeleteIfUnused(const std::string& hash);

  UniqueFd lock_;
  Database database_;
  PackageStore store_;
};

}  // namespace hearth
