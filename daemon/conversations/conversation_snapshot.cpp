#include "daemon/conversations/conversation_snapshot.h"

#include <utility>

namespace hearth {
namespace {

// A query takes as long as copying so much.
constexpr int64_t kBytesPerQuery = 1 << 10;

Failure Damaged(const stored::ConversationHead& head) {
  return Fail(ErrorCode::kBadFile,
              "conversation '{}' of uid {} with model '{}' is damaged; delete it, or restore it",
              head.id(), head.uid(), head.model());
}

}  // namespace

bool ConversationSnapshot::IsUnread(int64_t row) const {
  const auto changed = changed_.find(row);
  return row > passed_row_ && row <= last_row_ && (changed == changed_.end() || changed->second);
}

Result<stored::ConversationHead> ConversationSnapshot::HeadOf(int64_t row) {
  if (const auto changed = changed_.find(row); changed != changed_.end()) return *changed->second;
  HEARTH_ASSIGN(const auto rows, database_.Query("SELECT uid, model, id, turns, tokens, updated "
                                                 "FROM conversations WHERE row = ?",
                                                 {row}));
  const Database::Row& cells = rows[0];
  stored::ConversationHead head;
  head.set_uid(Database::Integer(cells[0]));
  head.set_model(cells[1]);
  head.set_id(cells[2]);
  head.set_turns(static_cast<int>(Database::Integer(cells[3])));
  head.set_context_tokens(Database::Integer(cells[4]));
  head.set_updated_unix_seconds(Database::Integer(cells[5]));
  return head;
}

Status ConversationSnapshot::Begin(int64_t row) {
  HEARTH_ASSIGN(head_, HeadOf(row));
  row_ = row;
  next_turn_ = 0;
  stored::Record record;
  *record.mutable_conversation() = head_;
  return sink_(record);
}

Status ConversationSnapshot::ReadTurns(int64_t& budget) {
  while (next_turn_ < head_.turns() && budget > 0) {
    HEARTH_ASSIGN(const auto rows,
                  database_.Query("SELECT number, turn FROM turns WHERE conversation = ? AND "
                                  "number >= ? AND number < ? ORDER BY number LIMIT 1",
                                  {row_, next_turn_, head_.turns()}));
    if (rows.empty()) return Damaged(head_);
    const auto number = static_cast<int>(Database::Integer(rows[0][0]));
    const std::optional<std::string_view> turn = Database::Unseal(rows[0][1]);
    // Pruning leaves one gap, after the first turn.
    if (!turn || (number != next_turn_ && next_turn_ != 1)) return Damaged(head_);
    stored::Record record;
    record.mutable_turn()->set_number(number);
    record.mutable_turn()->set_turn(turn->data(), turn->size());
    HEARTH_TRY(sink_(record));
    next_turn_ = number + 1;
    budget -= std::ssize(*turn) + kBytesPerQuery;
  }
  return {};
}

Result<bool> ConversationSnapshot::Continue(int64_t bytes) {
  HEARTH_TRY(status_);
  for (;; bytes -= kBytesPerQuery) {
    HEARTH_TRY(ReadTurns(bytes));
    if (bytes <= 0) return false;
    HEARTH_ASSIGN(const auto next,
                  database_.Query("SELECT min(row) FROM conversations WHERE row > ? AND row <= ?",
                                  {passed_row_, last_row_}));
    if (next[0][0].empty()) return true;
    const int64_t row = Database::Integer(next[0][0]);
    if (IsUnread(row)) HEARTH_TRY(Begin(row));
    passed_row_ = row;
    changed_.erase(changed_.begin(), changed_.upper_bound(row));
  }
}

// sqlite may give a new conversation the row of one that was deleted.
void ConversationSnapshot::AfterCreating(int64_t row) {
  if (IsUnread(row)) changed_[row].reset();
}

void ConversationSnapshot::BeforeUpdating(int64_t row) {
  if (!status_ || !IsUnread(row)) return;
  status_ =
      HeadOf(row).map([&](stored::ConversationHead head) { changed_[row] = std::move(head); });
}

void ConversationSnapshot::BeforeDeletingTurns(int64_t row) {
  if (!status_ || (row != row_ && !IsUnread(row))) return;
  // It stays a failure if reading throws, which may leave the sink with half a record.
  status_ = Fail(ErrorCode::kResourceExhausted, "out of memory");
  status_ = ReadOutOfTurn(row);
}

// The conversation that was begun is finished first, since a head's turns must follow it.
Status ConversationSnapshot::ReadOutOfTurn(int64_t row) {
  int64_t unbounded = INT64_MAX;
  HEARTH_TRY(ReadTurns(unbounded));
  if (!IsUnread(row)) return {};
  HEARTH_TRY(Begin(row));
  changed_[row].reset();
  return ReadTurns(unbounded);
}

}  // namespace hearth
