// A sqlite database. Belongs to one thread.
#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/base/file.h"
#include "engine/base/function_ref.h"
#include "engine/base/result.h"

struct sqlite3;

namespace google::protobuf {
class MessageLite;
}

namespace hearth {

class Database {
 public:
  struct Blob {
    std::string_view bytes;
  };
  using Parameter = std::variant<int64_t, std::string_view, Blob>;
  using Row = std::vector<std::string>;

  // `migrations[N]` is the SQL that takes the schema from version N to N + 1. Open applies the
  // migrations that the file lacks, and refuses a file of a later version. The statements in
  // `settings` run first.
  static Result<Database> Open(const Path& path, std::span<const char* const> migrations,
                               std::initializer_list<const char*> settings = {});

  // Runs one statement. Outside a transaction, a change is durable when this returns.
  Result<std::vector<Row>> Query(const char* sql, std::initializer_list<Parameter> parameters = {});

  // Runs `changes` atomically. On success they are durable, and on failure they are rolled back.
  Status Transaction(FunctionRef<Status()> changes);

  // Overwrites every copy of deleted rows: in the file, in its write-ahead log and in sqlite's
  // cache. The database must be locked exclusively, and have secure_delete on.
  Status Purge();
  // The cheap part of Purge: checkpoints the write-ahead log and truncates it.
  Status EmptyLog();

  // Reads the whole database.
  Status CheckIntegrity();

  // Parses a cell of a Row as an integer. NULL is 0.
  static int64_t Integer(const std::string& cell);

  // Seal serializes a message with a checksum, because sqlite does not detect a changed byte in a
  // cell. Unseal verifies the checksum, and returns false if the cell is damaged.
  static std::string Seal(const google::protobuf::MessageLite& message);
  [[nodiscard]] static bool Unseal(std::string_view cell, google::protobuf::MessageLite& message);
  // The same for a message that is already serialized. Unseal returns nothing if the cell is
  // damaged.
  static std::string Seal(std::string_view data);
  static std::optional<std::string_view> Unseal(std::string_view cell);

 private:
  struct Close {
    void operator()(sqlite3* handle) const;
  };

  Database(Path path, sqlite3* handle) : path_(std::move(path)), handle_(handle) {}

  static Result<Database> Connect(const Path& path, std::span<const char* const> migrations,
                                  std::initializer_list<const char*> settings);
  Status Migrate(std::span<const char* const> migrations);
  Failure LastFailure() const;

  Path path_;
  std::unique_ptr<sqlite3, Close> handle_;
  bool scrubbed_ = false;  // Whether every page is known to be scrubbed, whoever wrote it.
};

}  // namespace hearth
