#include "daemon/registry/registry.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include "daemon/base/private_folder.h"

namespace hearth {
namespace {

// Append only: entry N takes the schema from version N to N + 1.
constexpr const char* kMigrations[] = {
    "CREATE TABLE versions ("
    "  name TEXT NOT NULL, version INTEGER NOT NULL, hash TEXT NOT NULL,"
    "  info BLOB NOT NULL,"  // A ModelInfo, so that listing opens no package.
    "  PRIMARY KEY (name, version))",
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

// For a model that was added before packages declared their tasks.
void AddImpliedTask(ipc::ModelInfo& model) {
  if (model.tasks_size() > 0) return;
  if (model.transcribes()) model.add_tasks("transcribe");
  if (model.has_embedding_width()) model.add_tasks("embed");
  if (model.has_vocabulary_size()) model.add_tasks("generate");
}

// From a row of (name, info, version).
Result<ipc::ModelInfo> ParseModel(const Database::Row& row) {
  ipc::ModelInfo model;
  if (Database::Unseal(row[1], model)) {
    model.set_version(Database::Integer(row[2]));
    AddImpliedTask(model);
    return model;
  }
  return Fail(ErrorCode::kBadFile, "the registry's entry for '{}' is damaged; add the model again",
              row[0]);
}

}  // namespace

Result<Registry> Registry::Open(const Path& state_dir) {
  const Path packages = state_dir / "packages";
  HEARTH_TRY(CreatePrivateFolder(packages));
  HEARTH_ASSIGN(UniqueFd lock, LockFolder(state_dir));
  const Path file = state_dir / "registry.sqlite";
  std::error_code unknown;
  // A new registry would list no package, so the sweep would delete them all.
  if ((!exists(file, unknown) || is_empty(file, unknown)) && !is_empty(packages, unknown)) {
    return Fail(ErrorCode::kBadFile,
                "{} is missing or empty; restore it, or move {} away and add its files again",
                file.string(), packages.string());
  }
  HEARTH_ASSIGN(Database database, Database::Open(file, kMigrations));
  HEARTH_TRY(database.CheckIntegrity());

  HEARTH_ASSIGN(const auto rows, database.Query("SELECT hash, info FROM versions"));
  std::set<std::string> hashes;
  for (const Database::Row& row : rows) {
    // Keep both hashes, since either the column or the description may be damaged.
    hashes.insert(row[0]);
    if (ipc::ModelInfo model; Database::Unseal(row[1], model)) hashes.insert(model.content_hash());
  }
  PackageStore store(packages);
  store.Sweep(hashes);
  return Registry(std::move(lock), std::move(database), std::move(store));
}

Status Registry::Add(const ipc::ModelInfo& model, IncomingPackage package) {
  const std::string& hash = model.content_hash();
  if (model.has_base_hash()) {
    HEARTH_ASSIGN(const Entry base, FindBase(model.base_hash()));
    if (base.info.name() == model.name()) {
      return Fail(ErrorCode::kAlreadyExists,
                  "'{}' is this adapter's base; give the adapter a name of its own", model.name());
    }
  }
  HEARTH_ASSIGN(
      const auto newest,
      database_.Query("SELECT max(version), hash FROM versions WHERE name = ?", {model.name()}));
  const int64_t version = Database::Integer(newest[0][0]) + (newest[0][1] == hash ? 0 : 1);
  HEARTH_TRY(store_.Keep(std::move(package), hash));
  const auto written =
      database_.Query("REPLACE INTO versions VALUES (?, ?, ?, ?)",
                      {model.name(), version, hash, Database::Blob{Database::Seal(model)}});
  if (!written) {
    DeleteIfUnused(hash);
    return Failure(written.error());
  }
  // If this fails, as for an adapter's base, adding the next version tries again.
  const auto old = database_.Query("SELECT version FROM versions WHERE name = ? AND version <= ?",
                                   {model.name(), version - kKeptVersions});
  for (const Database::Row& row : old.value_or(std::vector<Database::Row>())) {
    const int64_t each = Database::Integer(row[0]);
    static_cast<void>(
        DeleteVersions("DELETE FROM versions WHERE name = ? AND version = ? RETURNING hash",
                       {model.name(), each}));
  }
  return {};
}

Status Registry::RollBack(const std::string& name) {
  HEARTH_ASSIGN(
      const auto found,
      database_.Query("SELECT count(*), max(version) FROM versions WHERE name = ?", {name}));
  const int64_t versions = Database::Integer(found[0][0]) + (model_dir_.contains(name) ? 1 : 0);
  if (versions == 0) return UnknownModel(name);
  if (versions == 1) return Fail(ErrorCode::kNotFound, "model '{}' has no earlier version", name);
  const int64_t newest = Database::Integer(found[0][1]);
  HEARTH_TRY(DeleteVersions("DELETE FROM versions WHERE name = ? AND version = ? RETURNING hash",
                            {name, newest}));
  return {};
}

Status Registry::Remove(const std::string& name) {
  HEARTH_ASSIGN(const size_t removed,
                DeleteVersions("DELETE FROM versions WHERE name = ? RETURNING hash", {name}));
  if (removed > 0) return {};
  if (!model_dir_.contains(name)) return UnknownModel(name);
  return Fail(ErrorCode::kPermissionDenied, "model '{}' is in the read-only model_dir", name);
}

std::vector<std::string> Registry::SetModelDir(ModelDir model_dir) {
  std::vector<std::string> changed;
  for (const auto& [name, old] : std::exchange(model_dir_, std::move(model_dir))) {
    const auto now = model_dir_.find(name);
    if (now == model_dir_.end() || now->second.info.content_hash() != old.info.content_hash())
      changed.push_back(name);
  }
  return changed;
}

Result<Registry::Entry> Registry::Find(const std::string& name) {
  HEARTH_ASSIGN(
      const auto rows,
      database_.Query(
          "SELECT name, info, version FROM versions WHERE name = ? ORDER BY version DESC", {name}));
  if (rows.empty()) {
    if (const auto in_model_dir = model_dir_.find(name); in_model_dir != model_dir_.end())
      return Entry{WithBase(in_model_dir->second.info), in_model_dir->second.path};
    return UnknownModel(name);
  }
  HEARTH_ASSIGN(const ipc::ModelInfo info, ParseModel(rows[0]));
  return Entry{WithBase(info), store_.PathOf(info.content_hash())};
}

Result<Registry::Entry> Registry::FindBase(const std::string& hash) {
  HEARTH_ASSIGN(
      const auto rows,
      database_.Query("SELECT name, info, version FROM versions WHERE hash = ? ORDER BY name",
                      {hash}));
  for (const Database::Row& row : rows) {
    if (const auto info = ParseModel(row); info && !info->has_base_hash())
      return Entry{*info, store_.PathOf(hash)};
  }
  for (const auto& [name, entry] : model_dir_) {
    if (entry.info.content_hash() == hash && !entry.info.has_base_hash()) return entry;
  }
  return Fail(ErrorCode::kNotFound,
              "the adapter's base is the package {}, which the daemon does not have; add that "
              "package, or convert the adapter again with another --base",
              hash);
}

ipc::ModelInfo Registry::WithBase(ipc::ModelInfo model) {
  if (!model.has_base_hash()) return model;
  Result<Entry> base = FindBase(model.base_hash());
  if (!base) return model;
  ipc::ModelInfo& whole = base->info;
  whole.set_base(whole.name());
  whole.clear_added_unix_seconds();
  whole.clear_version();
  whole.clear_read_only();
  whole.MergeFrom(model);
  return whole;
}

Result<std::map<std::string, std::string>> Registry::AdaptersByBase() {
  HEARTH_ASSIGN(const auto rows,
                database_.Query("SELECT name, info, version FROM versions ORDER BY name"));
  std::map<std::string, std::string> adapters;
  for (const Database::Row& row : rows) {
    if (const auto model = ParseModel(row); model && model->has_base_hash())
      adapters.emplace(model->base_hash(), row[0]);
  }
  for (const auto& [name, entry] : model_dir_) {
    if (entry.info.has_base_hash()) adapters.emplace(entry.info.base_hash(), name);
  }
  return adapters;
}

Status Registry::KeepingBases(FunctionRef<Status()> change) {
  HEARTH_ASSIGN(const auto before, AdaptersByBase());
  std::map<std::string, std::string> bases;
  for (const auto& [hash, adapter] : before) {
    if (const Result<Entry> base = FindBase(hash)) bases[hash] = base->info.name();
  }
  return database_.Transaction([&]() -> Status {
    HEARTH_TRY(change());
    HEARTH_ASSIGN(const auto after, AdaptersByBase());
    for (const auto& [hash, adapter] : after) {
      if (!bases.contains(hash) || FindBase(hash)) continue;
      return Fail(ErrorCode::kInvalidArgument,
                  "a version of '{}' would be deleted that is the base of the adapter '{}'; remove "
                  "that first",
                  bases[hash], adapter);
    }
    return {};
  });
}

Result<std::vector<ipc::ModelInfo>> Registry::List() {
  // sqlite takes the other columns from the row of the maximum.
  HEARTH_ASSIGN(const auto rows,
                database_.Query("SELECT name, info, max(version) FROM versions GROUP BY name"));
  std::map<std::string, ipc::ModelInfo> by_name;
  for (const auto& [name, entry] : model_dir_) by_name[name] = entry.info;
  for (const Database::Row& row : rows) {
    // A damaged entry has only its name, so that the others are still listed.
    (by_name[row[0]] = ParseModel(row).value_or(ipc::ModelInfo())).set_name(row[0]);
  }
  std::vector<ipc::ModelInfo> models;
  models.reserve(by_name.size());
  for (auto& [name, info] : by_name) models.push_back(WithBase(std::move(info)));
  return models;
}

Status Registry::Check(FunctionRef<bool(const std::string&)> wanted) {
  HEARTH_TRY(database_.CheckIntegrity());
  HEARTH_ASSIGN(const auto rows, database_.Query("SELECT name, info, version FROM versions"));
  for (const Database::Row& row : rows) {
    if (!wanted(row[0])) continue;
    HEARTH_ASSIGN(const ipc::ModelInfo model, ParseModel(row));
    std::error_code error;
    if (file_size(store_.PathOf(model.content_hash()), error) == model.file_bytes()) continue;
    return Fail(ErrorCode::kBadFile, "the package of version {} of '{}' is missing or cut short",
                model.version(), row[0]);
  }
  return {};
}

Result<std::vector<ipc::ModelInfo>> Registry::Versions() {
  HEARTH_ASSIGN(const auto rows,
                database_.Query("SELECT name, info, version FROM versions ORDER BY name, version"));
  std::vector<ipc::ModelInfo> versions;
  for (const Database::Row& row : rows) {
    HEARTH_ASSIGN(versions.emplace_back(), ParseModel(row));
  }
  return versions;
}

Result<std::vector<std::string>> Registry::ReplaceRows(std::span<const ipc::ModelInfo> versions) {
  const std::string& name = versions.front().name();
  HEARTH_ASSIGN(
      const auto old,
      database_.Query("SELECT hash FROM versions WHERE name = ? ORDER BY version", {name}));
  HEARTH_TRY(database_.Query("DELETE FROM versions WHERE name = ?", {name}));
  for (const ipc::ModelInfo& model : versions) {
    const Path package = store_.PathOf(model.content_hash());
    if (std::error_code unknown; !exists(package, unknown))
      return Fail(ErrorCode::kNotFound, "the package of '{}' was removed meanwhile; try again",
                  name);
    HEARTH_TRY(database_.Query(
        "INSERT INTO versions VALUES (?, ?, ?, ?)",
        {name, model.version(), model.content_hash(), Database::Blob{Database::Seal(model)}}));
  }
  std::vector<std::string> hashes(old.size());
  std::ranges::transform(old, hashes.begin(), [](const Database::Row& row) { return row[0]; });
  if (std::ranges::equal(hashes, versions, {}, {}, &ipc::ModelInfo::content_hash)) hashes.clear();
  return hashes;
}

Result<std::vector<std::string>> Registry::Replace(
    std::span<const ipc::ModelInfo> versions, std::map<std::string, IncomingPackage> packages) {
  std::vector<std::string> replaced, maybe_unused;
  const Status done = KeepingBases([&]() -> Status {
    for (auto& [hash, package] : packages) {
      maybe_unused.push_back(hash);
      HEARTH_TRY(store_.Keep(std::move(package), hash));
    }
    for (auto first = versions.begin(); first != versions.end();) {
      const auto end = std::find_if(first, versions.end(), [&](const ipc::ModelInfo& model) {
        return model.name() != first->name();
      });
      HEARTH_ASSIGN(const auto old_hashes, ReplaceRows({first, end}));
      if (!old_hashes.empty()) replaced.push_back(first->name());
      maybe_unused.insert(maybe_unused.end(), old_hashes.begin(), old_hashes.end());
      first = end;
    }
    return {};
  });
  for (const std::string& hash : maybe_unused) DeleteIfUnused(hash);
  if (!done) return Failure(done.error());
  return replaced;
}

Result<size_t> Registry::DeleteVersions(const char* sql,
                                        std::initializer_list<Database::Parameter> parameters) {
  std::vector<Database::Row> deleted;
  HEARTH_TRY(KeepingBases([&]() -> Status {
    HEARTH_ASSIGN(deleted, database_.Query(sql, parameters));
    return {};
  }));
  for (const Database::Row& row : deleted) DeleteIfUnused(row[0]);
  return deleted.size();
}

void Registry::DeleteIfUnused(const std::string& hash) {
  const auto users = database_.Query("SELECT name FROM versions WHERE hash = ?", {hash});
  if (users && users->empty()) store_.Delete(hash);
}

}  // namespace hearth
