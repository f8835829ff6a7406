// The ConversationStore's deletions. Each goes in pieces whose logs fit the disk, however full it
// is.
#include <algorithm>

#include "daemon/base/free_space.h"
#include "daemon/conversations/conversation_store.h"

namespace hearth {
namespace {

// Even a short row changes a page of its table and one of its index.
constexpr int64_t kRowBytes = 8 << 10;

// VACUUM copies the database, here in memory.
constexpr int64_t kMostVacuumedBytes = 8 << 20;

// Pruning frees this share of a user's limit at a time, so that it is rare.
constexpr int64_t kPrunedShare = 16;

}  // namespace

// It purges even if there is nothing to delete, so that trying again completes one that failed.
Status ConversationStore::Erase(Piece piece) {
  // The reserve may have been lost, or never have had room.
  if (FreeSpace(folder_) < kLargestPieceBytes) {
    yield_(reserve_.Missing(8 * kSmallestPieceBytes));
    reserve_.Release();
  }
  Status deleted;
  for (bool done = false; deleted && !done;) {
    deleted = database_.EmptyLog().and_then([&] {
      int64_t budget = std::clamp(static_cast<int64_t>(FreeSpace(folder_) / 8), kSmallestPieceBytes,
                                  kLargestPieceBytes);
      return database_.Transaction([&]() -> Status {
        HEARTH_ASSIGN(done, piece(budget));
        return {};
      });
    });
    progressed_();
  }
  if (deleted) static_cast<void>(ShrinkFile());
  const Status purged = database_.Purge();
  static_cast<void>(reserve_.Hold(0));
  if (deleted && !purged)
    return InContext("the turns are deleted, but their text is not yet erased", purged.error());
  return deleted;
}

// With auto_vacuum, each deletion gives its pages back. Only a VACUUM turns that on in a database
// that was made without it, so until that one is small enough, new turns reuse its free pages.
Status ConversationStore::ShrinkFile() {
  HEARTH_ASSIGN(
      const auto rows,
      database_.Query(
          "SELECT auto_vacuum, (page_count - freelist_count) * page_size FROM "
          "pragma_auto_vacuum, pragma_page_count, pragma_freelist_count, pragma_page_size"));
  const int64_t bytes = Database::Integer(rows[0][1]);
  if (Database::Integer(rows[0][0]) != 0 || bytes > kMostVacuumedBytes ||
      FreeSpace(folder_) < static_cast<uint64_t>(3 * bytes))
    return {};
  HEARTH_TRY(database_.Query("PRAGMA auto_vacuum = FULL"));
  HEARTH_TRY(database_.Query("VACUUM"));
  return {};
}

Result<bool> ConversationStore::DeleteTurns(int64_t row, int first, int end, bool newest_first,
                                            int64_t& budget) {
  if (snapshot_) snapshot_->BeforeDeletingTurns(row);
  const char* next =
      newest_first
          ? "SELECT max(number) FROM turns WHERE conversation = ? AND number >= ? AND number < ?"
          : "SELECT min(number) FROM turns WHERE conversation = ? AND number >= ? AND number < ?";
  int64_t bytes = 0;
  bool done = false;
  while (budget > 0) {
    HEARTH_ASSIGN(const auto number, database_.Query(next, {row, first, end}));
    done = number[0][0].empty();
    if (done) break;
    HEARTH_ASSIGN(
        const auto size,
        database_.Query(
            "DELETE FROM turns WHERE conversation = ? AND number = ? RETURNING length(turn)",
            {row, Database::Integer(number[0][0])}));
    bytes += Database::Integer(size[0][0]);
    budget -= Database::Integer(size[0][0]) + kRowBytes;
  }
  HEARTH_ASSIGN(const auto turns,
                database_.Query("SELECT max(number) + 1 FROM turns WHERE conversation = ?", {row}));
  HEARTH_TRY(Update(row, static_cast<int>(Database::Integer(turns[0][0])), -bytes));
  return done;
}

Result<bool> ConversationStore::DeleteConversation(int64_t row, int64_t& budget) {
  HEARTH_ASSIGN(const bool emptied, DeleteTurns(row, 0, INT_MAX, /*newest_first=*/true, budget));
  if (emptied) HEARTH_TRY(database_.Query("DELETE FROM conversations WHERE row = ?", {row}));
  budget -= kRowBytes;
  return emptied;
}

Status ConversationStore::Rewind(const ConversationKey& key, int turns) {
  HEARTH_ASSIGN(const int kept, TurnsToKeep(key, turns));
  HEARTH_ASSIGN(const Entry entry, Find(key));
  return Erase([&](int64_t& budget) {
    return DeleteTurns(entry.row, kept, INT_MAX, /*newest_first=*/true, budget);
  });
}

Status ConversationStore::Delete(const ConversationKey& key) {
  return Erase([&](int64_t& budget) -> Result<bool> {
    HEARTH_ASSIGN(const Entry entry, Find(key));
    return DeleteConversation(entry.row, budget);
  });
}

Status ConversationStore::DeleteAll(uid_t uid) {
  return Erase([&](int64_t& budget) -> Result<bool> {
    while (budget > 0) {
      HEARTH_ASSIGN(const auto rows,
                    database_.Query("SELECT row FROM conversations WHERE uid = ? LIMIT 1", {uid}));
      if (rows.empty()) return true;
      HEARTH_TRY(DeleteConversation(Database::Integer(rows[0][0]), budget));
    }
    return false;
  });
}

// Of the largest conversation that has dropped turns, the oldest. The first stays, since it has the
// system prompt.
Result<bool> ConversationStore::Prune(uid_t uid, uint64_t shortfall) {
  HEARTH_ASSIGN(const auto conversations,
                database_.Query("SELECT row, turns FROM conversations WHERE uid = ? AND turns > 2 "
                                "ORDER BY bytes DESC",
                                {uid}));
  struct Dropped {
    int64_t row;
    int first, end;
  };
  std::vector<Dropped> dropped;
  uint64_t bytes = 0;
  for (auto each = conversations.begin(); each != conversations.end() && bytes < shortfall;
       ++each) {
    const int64_t row = Database::Integer((*each)[0]);
    const auto turns = static_cast<int>(Database::Integer((*each)[1]));
    const Result<std::vector<stored::Turn>> last = Read(row, turns - 1, turns);
    HEARTH_ASSIGN(const int first, FirstStored(row));
    const int end =
        last ? static_cast<int>(std::min<int64_t>(last->front().first_kept(), turns - 1)) : 0;
    if (end <= first) continue;
    HEARTH_ASSIGN(const auto size,
                  database_.Query("SELECT sum(length(turn)) FROM turns WHERE conversation = ? AND "
                                  "number >= ? AND number < ?",
                                  {row, first, end}));
    bytes += Database::Integer(size[0][0]);
    dropped.push_back({row, first, end});
  }
  if (bytes < shortfall) return false;
  int64_t wanted = std::max<int64_t>(1, limits_.bytes_per_uid / kPrunedShare);
  HEARTH_TRY(Erase([&](int64_t& budget) -> Result<bool> {
    const auto [row, first, end] = dropped.front();
    const int64_t before = budget = std::min(budget, wanted);
    HEARTH_ASSIGN(const bool all, DeleteTurns(row, first, end, /*newest_first=*/false, budget));
    wanted -= before - budget;
    return all || wanted <= 0;
  }));
  return true;
}

}  // namespace hearth
