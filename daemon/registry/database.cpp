#include "daemon/registry/database.h"

#include <google/protobuf/message_lite.h>
#include <sqlite3.h>
#include <xxhash.h>

#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "daemon/registry/scrubbing_vfs.h"

namespace hearth {
namespace {

// Long enough to outlast a backup tool that is reading the file.
constexpr int kBusyTimeoutMilliseconds = 2000;

constexpr size_t kChecksumBytes = 16;

std::string Checksum(std::string_view data) {
  return fmt::format("{:016x}", XXH3_64bits(data.data(), data.size()));
}

Database::Row ReadRow(sqlite3_stmt* statement) {
  Database::Row row(sqlite3_column_count(statement));
  for (int column = 0; std::string & cell : row) {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, column));
    if (bytes != nullptr) cell.assign(bytes, sqlite3_column_bytes(statement, column));
    ++column;
  }
  return row;
}

int Bind(sqlite3_stmt* statement, int index, const Database::Parameter& parameter) {
  if (const auto* text = std::get_if<std::string_view>(&parameter)) {
    return sqlite3_bind_text64(statement, index, text->data(), text->size(), nullptr, SQLITE_UTF8);
  }
  if (const auto* blob = std::get_if<Database::Blob>(&parameter)) {
    return sqlite3_bind_blob64(statement, index, blob->bytes.data(), blob->bytes.size(), nullptr);
  }
  return sqlite3_bind_int64(statement, index, std::get<int64_t>(parameter));
}

}  // namespace

void Database::Close::operator()(sqlite3* handle) const { sqlite3_close(handle); }

Result<Database> Database::Open(const Path& path, std::span<const char* const> migrations,
                                std::initializer_list<const char*> settings) {
  std::error_code unknown;
  const Path log = path.string() + "-wal";
  // sqlite would take an empty file for a new database, so a new one gets its name when it is
  // whole.
  if (!exists(path, unknown) && !exists(log, unknown)) {
    const Path fresh = path.string() + ".new";
    remove(fresh, unknown);
    HEARTH_TRY(Connect(fresh, migrations, {"PRAGMA auto_vacuum = FULL"}));
    if (std::rename(fresh.c_str(), path.c_str()) != 0) return ErrnoFailure("write", path);
    HEARTH_TRY(SyncFolder(path.parent_path()));
  }
  if (!exists(path, unknown) || is_empty(path, unknown)) {
    return Fail(ErrorCode::kBadFile,
                "{} is missing or empty; restore it, or delete it and any {} to start anew",
                path.string(), log.filename().string());
  }
  return Connect(path, migrations, settings);
}

Result<Database> Database::Connect(const Path& path, std::span<const char* const> migrations,
                                   std::initializer_list<const char*> settings) {
  sqlite3* handle = nullptr;
  // With "./" before a relative path, sqlite cannot take it for a "file:" URI.
  const int opened = sqlite3_open_v2((Path(".") / path).c_str(), &handle,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, ScrubbingVfs());
  Database database(path, handle);
  if (opened != SQLITE_OK) return database.LastFailure();
  if (sqlite3_db_readonly(handle, "main") == 1) {
    return Fail(ErrorCode::kPermissionDenied,
                "{} is read-only; the daemon needs a state folder that it can write to",
                path.string());
  }
  sqlite3_busy_timeout(handle, kBusyTimeoutMilliseconds);
  for (const char* setting : settings) HEARTH_TRY(database.Query(setting));
  // EXTRA also syncs the removal of the journal, which is what commits a change.
  HEARTH_TRY(database.Query("PRAGMA synchronous = EXTRA"));
  HEARTH_TRY(database.Migrate(migrations));
  return database;
}

Status Database::Migrate(std::span<const char* const> migrations) {
  HEARTH_ASSIGN(const auto rows, Query("PRAGMA user_version"));
  auto version = static_cast<size_t>(Integer(rows[0][0]));
  if (version > migrations.size()) {
    return Fail(ErrorCode::kUnsupported,
                "{} has schema version {}, and this daemon knows up to {}; upgrade hearthd",
                path_.string(), version, migrations.size());
  }
  for (; version < migrations.size(); ++version) {
    const std::string sql = fmt::format("BEGIN; {}; PRAGMA user_version = {}; COMMIT",
                                        migrations[version], version + 1);
    if (sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
      return LastFailure();
    }
  }
  return {};
}

Result<std::vector<Database::Row>> Database::Query(const char* sql,
                                                   std::initializer_list<Parameter> parameters) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(handle_.get(), sql, -1, &statement, nullptr) != SQLITE_OK) {
    return LastFailure();
  }
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  for (int index = 1; const Parameter& parameter : parameters) {
    if (Bind(statement, index++, parameter) != SQLITE_OK) return LastFailure();
  }
  std::vector<Row> rows;
  int stepped = 0;
  while ((stepped = sqlite3_step(statement)) == SQLITE_ROW) rows.push_back(ReadRow(statement));
  if (stepped != SQLITE_DONE) return LastFailure();
  return rows;
}

Status Database::Transaction(FunctionRef<Status()> changes) {
  HEARTH_TRY(Query("BEGIN IMMEDIATE"));
  // It also undoes a change that threw. After a commit it does nothing.
  const auto roll_back = [](sqlite3* handle) {
    sqlite3_exec(handle, "ROLLBACK", nullptr, nullptr, nullptr);
  };
  const std::unique_ptr<sqlite3, decltype(roll_back)> guard(handle_.get());
  HEARTH_TRY(changes());
  HEARTH_TRY(Query("COMMIT"));
  return {};
}

Status Database::EmptyLog() {
  HEARTH_ASSIGN(const auto rows, Query("PRAGMA wal_checkpoint(TRUNCATE)"));
  if (Integer(rows[0][0]) != 0) return Fail(ErrorCode::kIo, "{} is busy", path_.string());
  // sqlite does not sync a truncation, so a loss of power could bring the log back.
  sqlite3_file* log = nullptr;
  sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
  if (log != nullptr && log->pMethods != nullptr &&
      log->pMethods->xSync(log, SQLITE_SYNC_NORMAL) != SQLITE_OK) {
    return Fail(ErrorCode::kIo, "cannot sync the log of {}", path_.string());
  }
  return {};
}

Status Database::Purge() {
  // A cached page is not scrubbed, and would go to the log again with its next change.
  sqlite3_db_release_memory(handle_.get());
  HEARTH_TRY(EmptyLog());
  if (scrubbed_) return {};
  HEARTH_ASSIGN(const auto size, Query("PRAGMA page_size"));
  const int code = ScrubWholeFile(handle_.get(), static_cast<int>(Integer(size[0][0])));
  if (code != SQLITE_OK)
    return Fail(ErrorCode::kIo, "{}: {}", path_.string(), sqlite3_errstr(code));
  scrubbed_ = true;
  return {};
}

int64_t Database::Integer(const std::string& cell) {
  return std::strtoll(cell.c_str(), nullptr, 10);
}

std::string Database::Seal(const google::protobuf::MessageLite& message) {
  return Seal(message.SerializeAsString());
}

bool Database::Unseal(std::string_view cell, google::protobuf::MessageLite& message) {
  const std::optional<std::string_view> data = Unseal(cell);
  return data && message.ParseFromArray(data->data(), static_cast<int>(data->size()));
}

std::string Database::Seal(std::string_view data) { return Checksum(data).append(data); }

std::optional<std::string_view> Database::Unseal(std::string_view cell) {
  const std::string_view data = cell.substr(std::min(kChecksumBytes, cell.size()));
  return cell.starts_with(Checksum(data)) ? std::optional(data) : std::nullopt;
}

Failure Database::LastFailure() const {
  const int code = sqlite3_errcode(handle_.get());
  const std::string cause = fmt::format("{}: {}", path_.string(), sqlite3_errmsg(handle_.get()));
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
    return Fail(ErrorCode::kBadFile, "{}; restore it from a backup", cause);
  }
  if (code == SQLITE_IOERR || code == SQLITE_CANTOPEN) {
    const int number = sqlite3_system_errno(handle_.get());
    if (number != 0) {
      return Fail(ErrorCode::kIo, "{} ({})", cause, std::generic_category().message(number));
    }
  }
  return Fail(code == SQLITE_FULL ? ErrorCode::kResourceExhausted : ErrorCode::kIo, "{}", cause);
}

Status Database::CheckIntegrity() {
  HEARTH_ASSIGN(const auto rows, Query("PRAGMA integrity_check(1)"));
  if (rows[0][0] == "ok") return {};
  return Fail(ErrorCode::kBadFile, "{} is damaged ({}); restore it from a backup", path_.string(),
              rows[0][0].substr(rows[0][0].rfind('\n') + 1));
}

}  // namespace hearth
