// Maps models' names to packages. The registry holds the lock on the state folder, and belongs to
// one thread.
//
// A package is stored before a row refers to it, and a row is deleted before its package is. So a
// crash at any point leaves at worst an unused file, which the next start deletes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/registry/database.h"
#include "daemon/registry/package_store.h"
#include "ipc/hearth.pb.h"

namespace hearth {

class Registry {
 public:
  struct Entry {
    ipc::ModelInfo info;
    Path path;
  };
  // The packages in `model_dir`, which are served in place. A model that is added under the same
  // name hides the one here.
  using ModelDir = std::map<std::string, Entry>;

  // The current version and the one before it. No more, because devices have small disks, apart
  // from those that are the base of an adapter.
  static constexpr int kKeptVersions = 2;

  // Creates the state folder if it is missing. Fails if another daemon is using it.
  static Result<Registry> Open(const Path& state_dir);

  // Makes the package the name's newest version, unless it already is. `model` describes the
  // package, which the caller must have verified. An adapter's base must be here already.
  Status Add(const ipc::ModelInfo& model, IncomingPackage package);
  // RollBack, Remove and Replace refuse to delete the only copy of an adapter's base.
  //
  // Deletes the newest version. Fails unless there is an earlier version, or one in `model_dir`.
  Status RollBack(const std::string& name);
  // Deletes every version.
  Status Remove(const std::string& name);

  // Returns the names that were in the previous `model_dir` and are now gone or changed.
  std::vector<std::string> SetModelDir(ModelDir model_dir);

  Result<Entry> Find(const std::string& name);
  // Finds a package that is no adapter by its content hash, among all versions and `model_dir`.
  Result<Entry> FindBase(const std::string& hash);
  Result<std::vector<ipc::ModelInfo>> List();

  // Checks the database's integrity, and that each version of the `wanted` names has a package file
  // of the right size.
  Status Check(FunctionRef<bool(const std::string&)> wanted);

  // Returns every added version, sorted by name and version. Fails on a damaged entry.
  Result<std::vector<ipc::ModelInfo>> Versions();
  // Atomically replaces all versions of each name in `versions`, which must be sorted by name and
  // version. Each version's package must be in the store or in `packages`, which is keyed by hash.
  // Returns the names whose previous versions were different.
  Result<std::vector<std::string>> Replace(std::span<const ipc::ModelInfo> versions,
                                           std::map<std::string, IncomingPackage> packages);

  const PackageStore& store() const { return store_; }

 private:
  Registry(UniqueFd lock, Database database, PackageStore store)
      : lock_(std::move(lock)), database_(std::move(database)), store_(std::move(store)) {}

  // Runs a statement that returns the hashes of the versions that it deletes.
  Result<size_t> DeleteVersions(const char* sql,
                                std::initializer_list<Database::Parameter> parameters);
  void DeleteIfUnused(const std::string& hash);
  // For each base's hash, the name of one adapter that has a version for it.
  Result<std::map<std::string, std::string>> AdaptersByBase();
  // Runs `change` in a transaction, which fails if it leaves an adapter without its base.
  Status KeepingBases(FunctionRef<Status()> change);
  ipc::ModelInfo WithBase(ipc::ModelInfo model);
  // Call within a transaction. Returns the hashes of the name's old versions, if they differed.
  Result<std::vector<std::string>> ReplaceRows(std::span<const ipc::ModelInfo> versions);

  UniqueFd lock_;
  Database database_;
  PackageStore store_;
  ModelDir model_dir_;
};

}  // namespace hearth
