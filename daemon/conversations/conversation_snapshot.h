// Reads all conversations as they were at one moment, a piece at a time, while they keep changing.
//
// The database has one connection, so no read transaction can stay open. Instead the store reports
// each change, and the snapshot is copy-on-write. Before an append, it remembers the old number of
// turns. Before turns are deleted, it reads that whole conversation ahead of the normal order.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>

#include "daemon/backup/record.pb.h"
#include "daemon/registry/database.h"

namespace hearth {

class ConversationSnapshot {
 public:
  // Receives each conversation's head record, followed by its turns.
  using Sink = std::function<Status(const stored::Record&)>;

  // `last_row` is the highest row id that the `conversations` table has now.
  ConversationSnapshot(Database& database, int64_t last_row, Sink sink)
      : database_(database), last_row_(last_row), sink_(std::move(sink)) {}

  // Passes about `bytes` more to the sink. Returns true once the sink has everything.
  Result<bool> Continue(int64_t bytes);

  // The store calls these around each change. A failure here does not stop the change; the next
  // Continue reports it.
  void AfterCreating(int64_t row);
  void BeforeUpdating(int64_t row);
  void BeforeDeletingTurns(int64_t row);

 private:
  bool IsUnread(int64_t row) const;
  Result<stored::ConversationHead> HeadOf(int64_t row);
  Status Begin(int64_t row);
  // Reads the current conversation's turns, until they end or `budget` bytes are used up.
  Status ReadTurns(int64_t& budget);
  Status ReadOutOfTurn(int64_t row);

  Database& database_;
  int64_t passed_row_ = 0;  // All rows up to this one have been begun.
  int64_t last_row_;
  Sink sink_;
  // Unread rows that have changed, each with its old head, or with nothing if it must be skipped.
  std::map<int64_t, std::optional<stored::ConversationHead>> changed_;
  Status status_;

  int64_t row_ = 0;  // The current conversation: the one passed to Begin last.
  stored::ConversationHead head_;
  int next_turn_ = 0;
};

}  // namespace hearth
