// The ConversationStore's part in a backup and a restore.
#include <utility>

#include "daemon/conversations/conversation_store.h"

namespace hearth {

Status ConversationStore::BeginExport(ConversationSnapshot::Sink sink) {
  HEARTH_ASSIGN(const auto last, database_.Query("SELECT max(row) FROM conversations"));
  snapshot_.emplace(database_, Database::Integer(last[0][0]),
                    [this, sink = std::move(sink)](const stored::Record& record) {
                      progressed_();
                      return sink(record);
                    });
  return {};
}

Result<std::optional<uint64_t>> ConversationStore::StoredBytes(const ConversationKey& key) {
  HEARTH_ASSIGN(
      const auto rows,
      database_.Query("SELECT bytes FROM conversations WHERE uid = ? AND model = ? AND id = ?",
                      {key.uid, key.model, key.id}));
  if (rows.empty()) return std::nullopt;
  return Database::Integer(rows[0][0]);
}

Result<bool> ConversationStore::Holds(const Incoming& conversation) {
  const stored::ConversationHead& head = conversation.head;
  const Result<Entry> entry = Find(ConversationKey::Of(head));
  if (!entry && entry.error().code != ErrorCode::kNotFound) return Failure(entry.error());
  if (!entry || entry->turns != head.turns()) return false;
  for (int number = -1; number + 1 < head.turns(); progressed_()) {
    HEARTH_ASSIGN(const stored::NumberedTurn turn, conversation.next_turn());
    HEARTH_ASSIGN(const auto rows,
                  database_.Query("SELECT number, turn FROM turns WHERE conversation = ? AND "
                                  "number > ? ORDER BY number LIMIT 1",
                                  {entry->row, number}));
    number = turn.number();
    if (rows.empty() || Database::Integer(rows[0][0]) != number ||
        Database::Unseal(rows[0][1]) != turn.turn())
      return false;
  }
  return true;
}

Status ConversationStore::Import(const Incoming& conversation) {
  const stored::ConversationHead& head = conversation.head;
  const ConversationKey key = ConversationKey::Of(head);
  HEARTH_ASSIGN(const std::optional<uint64_t> old_bytes, StoredBytes(key));
  // The old turns are overwritten with zeros, which go through the log too.
  const uint64_t written_bytes = conversation.bytes + old_bytes.value_or(0);
  if (DiskShortfall(written_bytes, conversation.largest_turn_bytes) > 0) return DiskFull();
  Status imported = Write(written_bytes, [&]() -> Status {
    HEARTH_ASSIGN(const Entry entry, Create(key));
    for (bool emptied = !old_bytes; !emptied; progressed_()) {
      int64_t budget = kLargestPieceBytes;
      HEARTH_ASSIGN(emptied, DeleteTurns(entry.row, 0, INT_MAX, /*newest_first=*/true, budget));
    }
    int64_t bytes = 0;
    for (int number = -1; number + 1 < head.turns(); progressed_()) {
      HEARTH_ASSIGN(const stored::NumberedTurn turn, conversation.next_turn());
      const std::string cell = Database::Seal(turn.turn());
      number = turn.number();
      bytes += std::ssize(cell);
      HEARTH_TRY(database_.Query("INSERT INTO turns VALUES (?, ?, ?)",
                                 {entry.row, number, Database::Blob{cell}}));
    }
    HEARTH_TRY(database_.Query(
        "UPDATE conversations SET turns = ?, tokens = ?, bytes = ?, updated = ? WHERE row = ?",
        {head.turns(), head.context_tokens(), bytes, head.updated_unix_seconds(), entry.row}));
    return {};
  });
  if (imported && !old_bytes) return {};
  // A transaction that failed has left its turns in the log.
  const Status purged = database_.Purge();
  if (imported && !purged)
    return InContext("it is replaced, but its old text is not yet erased", purged.error());
  return imported;
}

}  // namespace hearth
