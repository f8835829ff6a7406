#include "daemon/registry/registry.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <set>

#include "daemon/private_folder.h"

namespace hearth {
namespace {

// Append only: entry N takes the schema from version N to N + 1.
constexpr const char* kMigrations[] = {
    "CREATE TABLE models ("
    "  name TEXT PRIMARY KEY NOT NULL,"
    "  hash TEXT NOT NULL,"
    "  info BLOB NOT NULL)",  // A ModelInfo, so that listing opens no package.
};

Result<UniqueFd> LockFolder(const Path& folder) {
  UniqueFd lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock) return ErrnoFailure("open", folder);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) return ErrnoFailure("lock", folder);
  return Fail(ErrorCode::kAlreadyExists,
              "another daemon is using {}; stop it, or pass another --state-dir", folder.string());
}

Failure UnknownModel(const std::string& name) {
  return Fail(ErrorCode::kNotFound,
              "unknown model '{}'; `hearth list` shows the models, and `hearth add` adds one",
              name);
}

// From a row of (name, info).
Result<ipc::ModelInfo> ParseModel(const Database::Row& row) {
  ipc::ModelInfo model;
  if (model.ParseFromString(row[1])) return model;
  return Fail(ErrorCode::kBadFile, "the registry's entry for '{}' is damaged; add the model again",
              row[0]);
}

}  // namespace

Result<Registry> Registry::Open(const Path& state_dir) {
  const Path packages = state_dir / "packages";
  HEARTH_TRY(CreatePrivateFolder(packages));
  HEARTH_ASSIGN(UniqueFd lock, LockFolder(state_dir));
  HEARTH_ASSIGN(Database database, Database::Open(state_dir / "registry.sqlite", kMigrations));

  HEARTH_ASSIGN(const auto rows, database.Query("SELECT hash FROM models"));
  std::set<std::string> hashes;
  for (const Database::Row& row : rows) hashes.insert(row[0]);
  PackageStore store(packages);
  store.Sweep(hashes);
  return Registry(std::move(lock), std::move(database), std::move(store));
}

Status Registry::Add(const ipc::ModelInfo& model, IncomingPackage package) {
  const std::string& hash = model.content_hash();
  HEARTH_ASSIGN(const auto replaced,
                database_.Query("SELECT hash FROM models WHERE name = ?", {{model.name()}}));
  HEARTH_TRY(store_.Keep(std::move(package), hash));
  const std::string info = model.SerializeAsString();
  const auto written = database_.Query("REPLACE INTO models (name, hash, info) VALUES (?, ?, ?)",
                                       {{model.name()}, {hash}, {.bytes = info, .blob = true}});
  if (!written) {
    DeleteIfUnused(hash);
    return Failure(written.error());
  }
  for (const Database::Row& row : replaced) DeleteIfUnused(row[0]);
  return {};
}

Status Registry::Remove(const std::string& name) {
  HEARTH_ASSIGN(const auto removed,
                database_.Query("DELETE FROM models WHERE name = ? RETURNING hash", {{name}}));
  if (removed.empty()) return UnknownModel(name);
  DeleteIfUnused(removed[0][0]);
  return {};
}

Result<ipc::ModelInfo> Registry::Find(const std::string& name) {
  HEARTH_ASSIGN(const auto rows,
                database_.Query("SELECT name, info FROM models WHERE name = ?", {{name}}));
  if (rows.empty()) return UnknownModel(name);
  return ParseModel(rows[0]);
}

Result<std::vector<ipc::ModelInfo>> Registry::List() {
  HEARTH_ASSIGN(const auto rows, database_.Query("SELECT name, info FROM models ORDER BY name"));
  std::vector<ipc::ModelInfo> models;
  for (const Database::Row& row : rows) {
    HEARTH_ASSIGN(models.emplace_back(), ParseModel(row));
  }
  return models;
}

void Registry::DeleteIfUnused(const std::string& hash) {
  const auto users = database_.Query("SELECT name FROM models WHERE hash = ?", {{hash}});
  if (users && users->empty()) store_.Delete(hash);
}

}  // namespace hearth
