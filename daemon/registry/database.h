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

  // `migrations[N]` is the SQL that takes the schema from version N to N + 1. Those that the file
  // lacks are applied; a file of a later version is refused. `settings` run before all else.
  static Result<Database> Open(const Path& path, std::span<const char* const> migrations,
                               std::initializer_list<const char*> settings = {});

  // Runs one statement. Outside a transaction, a change is durable when this returns.
  Result<std::vector<Row>> Query(const char* sql, std::initializer_list<Parameter> parameters = {});

  // Either all that `changes` does is durable, or none of it happened.
  Status Transaction(FunctionRef<Status()> changes);

  // Overwrites every copy of the rows that were deleted: in the file, its log and the cache. Only
  // for a database that is locked exclusively, and has secure_delete on.
  Status Purge();
  // The part of that which reads nothing else.
  Status EmptyLog();

  // Reads all of it.
  Status CheckIntegrity();

  // Of a cell. NULL is 0.
  static int64_t Integer(const std::string& cell);

  // For a cell: the message and a checksum, since sqlite does not notice a changed byte in one.
  static std::string Seal(const google::protobuf::MessageLite& message);
  [[nodiscard]] static bool Unseal(std::string_view cell, google::protobuf::MessageLite& message);
  // Likewise for a message that is serialized. Unseal gives nothing if the cell is damaged.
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
  bool scrubbed_ = false;  // Whether all pages are known to be, whoever wrote them.
};

}  // namespace hearth
