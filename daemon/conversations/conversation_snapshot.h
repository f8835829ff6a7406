// Reads all conversations as they were at one moment, in pieces, while they go on changing.
//
// The database has one connection, so no read transaction can stay open. Instead the store reports
// each change, and the snapshot is copy-on-write: an append only needs the old count of turns to be
// remembered, and a conversation that is about to lose turns is read out of turn.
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
  // Gets each conversation's head, followed by its turns.
  using Sink = std::function<Status(const stored::Record&)>;

  // `last_row` is the highest that the table of conversations has now.
  ConversationSnapshot(Database& database, int64_t last_row, Sink sink)
      : database_(database), last_row_(last_row), sink_(std::move(sink)) {}

  // Gives the sink about `bytes` more. True once it has all.
  Result<bool> Continue(int64_t bytes);

  // A failure in these does not stop the change. Continue reports it.
  void AfterCreating(int64_t row);
  void BeforeUpdating(int64_t row);
  void BeforeDeletingTurns(int64_t row);

 private:
  bool IsUnread(int64_t row) const;
  Result<stored::ConversationHead> HeadOf(int64_t row);
  Status Begin(int64_t row);
  // Of the conversation that was begun, until it ends or `budget` is used up.
  Status ReadTurns(int64_t& budget);
  Status ReadOutOfTurn(int64_t row);

  Database& database_;
  int64_t passed_row_ = 0;  // All rows up to this one have been begun.
  int64_t last_row_;
  Sink sink_;
  // The later rows that have changed: each one's old head, or nothing if it is to be skipped.
  std::map<int64_t, std::optional<stored::ConversationHead>> changed_;
  Status status_;

  int64_t row_ = 0;  // The conversation that was begun last.
  stored::ConversationHead head_;
  int next_turn_ = 0;
};

}  // namespace hearth
