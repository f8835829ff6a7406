// Which name means which package. It owns the state folder, and belongs to one thread.
//
// A package is in the store before a row names it, and a row is gone before its package is, so a
// crash at any point leaves at worst a file that the next start sweeps away.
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
  // Packages that are served where they are. One that is added under the same name hides them.
  using ModelDir = std::map<std::string, Entry>;

  // The current one and the one before. Disks are small.
  static constexpr int kKeptVersions = 2;

  // Creates the folder if need be. Refuses one that another daemon is using.
  static Result<Registry> Open(const Path& state_dir);

  // Makes the package the name's newest version, unless it is. `model` describes it, and the caller
  // has verified it.
  Status Add(const ipc::ModelInfo& model, IncomingPackage package);
  // Deletes the newest version, if there is an earlier one or one in the image.
  Status RollBack(const std::string& name);
  // Deletes every version.
  Status Remove(const std::string& name);

  // Gives the names that were in the image and are now gone or different.
  std::vector<std::string> SetModelDir(ModelDir model_dir);

  Result<Entry> Find(const std::string& name);
  Result<std::vector<ipc::ModelInfo>> List();

  // The database, and that the package of each version of the `wanted` names has its size.
  Status Check(FunctionRef<bool(const std::string&)> wanted);

  // Every version that was added, sorted by name and version. Refuses a damaged entry.
  Result<std::vector<ipc::ModelInfo>> Versions();
  // Makes `versions`, which are in that order, the only ones of their names, all at once. Each
  // one's package is in the store or among `packages`, by hash. Gives the names that had other
  // versions.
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
  // Within a transaction. Gives the hashes of the name's old versions, if those were different.
  Result<std::vector<std::string>> ReplaceRows(std::span<const ipc::ModelInfo> versions);

  UniqueFd lock_;
  Database database_;
  PackageStore store_;
  ModelDir model_dir_;
};

}  // namespace hearth
