#include "daemon/conversations/conversation_store.h"

#include <algorithm>
#include <utility>

#include "daemon/base/free_space.h"

namespace hearth {
namespace {

// Append only: entry N takes the schema from version N to N + 1.
constexpr const char* kMigrations[] = {
    "CREATE TABLE conversations ("
    "  row INTEGER PRIMARY KEY, uid INTEGER NOT NULL, model TEXT NOT NULL, id TEXT NOT NULL,"
    "  turns INTEGER NOT NULL DEFAULT 0, tokens INTEGER NOT NULL DEFAULT 0,"
    "  bytes INTEGER NOT NULL DEFAULT 0, updated INTEGER NOT NULL DEFAULT 0,"
    "  UNIQUE (uid, model, id));"
    "CREATE TABLE turns ("
    "  conversation INTEGER NOT NULL, number INTEGER NOT NULL, turn BLOB NOT NULL,"
    "  PRIMARY KEY (conversation, number))",
};

constexpr const char* kCountTotals =
    "INSERT INTO totals SELECT uid, count(*), sum(bytes) FROM conversations GROUP BY uid";

// In memory: each user's totals, so that checking the limits reads one row.
constexpr const char* kTotals[] = {
    "CREATE TEMP TABLE totals (uid INTEGER PRIMARY KEY, count, bytes)",
    kCountTotals,
    ("CREATE TEMP TRIGGER added AFTER INSERT ON conversations BEGIN INSERT INTO totals "
     "VALUES (new.uid, 1, 0) ON CONFLICT DO UPDATE SET count = count + 1; END"),
    ("CREATE TEMP TRIGGER changed AFTER UPDATE ON conversations BEGIN UPDATE totals "
     "SET bytes = bytes + new.bytes - old.bytes WHERE uid = old.uid; END"),
    ("CREATE TEMP TRIGGER deleted AFTER DELETE ON conversations BEGIN UPDATE totals "
     "SET count = count - 1, bytes = bytes - old.bytes WHERE uid = old.uid; END"),
};

// Besides the rows themselves, a change writes index pages, and the log may hold 64 pages that have
// no place in the database yet.
constexpr uint64_t kChangeBytes = 512 << 10;

constexpr uint64_t kUsualTurnBytes = 32 << 10;

// The rows are written to the log, and then to the database.
uint64_t BytesToWrite(uint64_t bytes) { return kChangeBytes + 2 * bytes; }

// To delete a row, sqlite logs it once as zeros, and again as other pages move into its place.
uint64_t ReserveFor(uint64_t row_bytes) { return 2 * kChangeBytes + 3 * row_bytes; }

// From a row of (model, id, turns, tokens, updated).
ipc::Conversation Summarize(const Database::Row& row) {
  ipc::Conversation conversation;
  conversation.set_model(row[0]);
  conversation.set_id(row[1]);
  conversation.set_turns(Database::Integer(row[2]));
  conversation.set_context_tokens(Database::Integer(row[3]));
  conversation.set_updated_unix_seconds(Database::Integer(row[4]));
  return conversation;
}

Failure Damaged() {
  return Fail(ErrorCode::kBadFile, "the stored conversation is damaged; delete it");
}

}  // namespace

Result<ConversationStore> ConversationStore::Open(const Path& state_dir, Limits limits) {
  // A turn then costs one sync and no second copy of its pages. With an exclusive lock the log
  // needs no file of shared memory, so the daemon starts on a full disk.
  const auto settings = {"PRAGMA locking_mode = EXCLUSIVE",   "PRAGMA journal_mode = WAL",
                         "PRAGMA cache_size = -256",          "PRAGMA temp_store = MEMORY",
                         "PRAGMA secure_delete = ON",         "PRAGMA wal_autocheckpoint = 64",
                         "PRAGMA journal_size_limit = 524288"};
  HEARTH_ASSIGN(Database database,
                Database::Open(state_dir / "conversations.sqlite", kMigrations, settings));
  for (const char* statement : kTotals) HEARTH_TRY(database.Query(statement));
  // A crash may have come between a deletion and its purge. A full disk must not stop the start.
  static_cast<void>(database.EmptyLog());
  ConversationStore store(state_dir, std::move(database), limits);
  store.DiskShortfall(0, 0);
  return store;
}

Result<ConversationStore::Entry> ConversationStore::Find(const ConversationKey& key) {
  HEARTH_ASSIGN(
      const auto rows,
      database_.Query("SELECT row, turns FROM conversations WHERE uid = ? AND model = ? AND id = ?",
                      {key.uid, key.model, key.id}));
  if (rows.empty()) {
    return Fail(ErrorCode::kNotFound, "you have no conversation '{}' with model '{}'", key.id,
                key.model);
  }
  return Entry{Database::Integer(rows[0][0]), static_cast<int>(Database::Integer(rows[0][1]))};
}

Result<ConversationStore::Entry> ConversationStore::Create(const ConversationKey& key) {
  HEARTH_ASSIGN(
      const auto created,
      database_.Query(
          "INSERT OR IGNORE INTO conversations (uid, model, id) VALUES (?, ?, ?) RETURNING row",
          {key.uid, key.model, key.id}));
  if (snapshot_ && !created.empty()) snapshot_->AfterCreating(Database::Integer(created[0][0]));
  return Find(key);
}

uint64_t ConversationStore::DiskShortfall(uint64_t bytes, uint64_t row_bytes) {
  const uint64_t needed = BytesToWrite(bytes) + reserve_.Missing(ReserveFor(row_bytes));
  if (FreeSpace(folder_) < needed) yield_(needed);
  const uint64_t free = FreeSpace(folder_);
  if (free >= needed && reserve_.Hold(ReserveFor(row_bytes))) return 0;
  // A file that cannot shrink has the room inside it. The log then borrows the reserve.
  const auto inside = database_.Query(
      "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size");
  if (inside && bytes <= kChangeBytes && reserve_.Missing(ReserveFor(row_bytes)) <= kChangeBytes &&
      std::cmp_greater_equal(Database::Integer((*inside)[0][0]), bytes + kChangeBytes))
    return 0;
  return needed - std::min(free, needed - 1);
}

Status ConversationStore::Write(uint64_t bytes, FunctionRef<Status()> change) {
  if (FreeSpace(folder_) >= BytesToWrite(bytes)) return database_.Transaction(change);
  reserve_.Release();
  Status written = database_.Transaction(change);
  static_cast<void>(database_.EmptyLog().and_then([&] { return reserve_.Hold(0); }));
  return written;
}

Failure ConversationStore::DiskFull() const {
  return Fail(ErrorCode::kResourceExhausted,
              "{}: the disk is full; delete a conversation or a model", folder_.string());
}

Status ConversationStore::MakeRoom(const ConversationKey& key, int64_t bytes, bool may_prune) {
  for (;;) {
    HEARTH_ASSIGN(
        const auto rows,
        database_.Query("SELECT sum(count), sum(bytes) FROM totals WHERE uid = ?", {key.uid}));
    if (Database::Integer(rows[0][0]) >= limits_.conversations_per_uid && !Find(key)) {
      return Fail(ErrorCode::kResourceExhausted,
                  "a user may have at most {} conversations; delete one",
                  limits_.conversations_per_uid);
    }
    const int64_t excess = Database::Integer(rows[0][1]) + bytes - limits_.bytes_per_uid;
    const uint64_t shortfall = excess > 0 ? excess : DiskShortfall(bytes + kUsualTurnBytes, 0);
    if (shortfall == 0) return {};
    HEARTH_ASSIGN(const bool pruned, may_prune ? Prune(key.uid, shortfall) : Result<bool>(false));
    if (pruned) continue;
    if (excess <= 0) return DiskFull();
    return Fail(ErrorCode::kResourceExhausted,
                "a user's conversations may have at most {} bytes; delete one",
                limits_.bytes_per_uid);
  }
}

Result<int> ConversationStore::FirstStored(int64_t row) {
  HEARTH_ASSIGN(const auto rows,
                database_.Query(
                    "SELECT min(number) FROM turns WHERE conversation = ? AND number > 0", {row}));
  return static_cast<int>(std::max<int64_t>(1, Database::Integer(rows[0][0])));
}

Result<std::vector<stored::Turn>> ConversationStore::Read(int64_t row, int first, int end) {
  HEARTH_ASSIGN(const auto rows, database_.Query("SELECT turn FROM turns WHERE conversation = ? "
                                                 "AND number >= ? AND number < ? ORDER BY number",
                                                 {row, first, end}));
  std::vector<stored::Turn> turns;
  for (const Database::Row& each : rows) {
    if (!Database::Unseal(each[0], turns.emplace_back())) return Damaged();
  }
  if (std::ssize(turns) != end - first) return Damaged();
  return turns;
}

Result<ConversationStore::Kept> ConversationStore::FindKept(const ConversationKey& key, int turns) {
  const Result<Entry> entry = Find(key);
  if (!entry && entry.error().code != ErrorCode::kNotFound) return Failure(entry.error());
  turns = entry ? std::min(turns, entry->turns) : 0;
  if (turns == 0) return Kept();
  HEARTH_ASSIGN(const auto last, Read(entry->row, turns - 1, turns));
  int first_kept = static_cast<int>(std::min<int64_t>(last[0].first_kept(), turns));
  // A rewind does not bring back what was pruned.
  HEARTH_ASSIGN(const int first_stored, FirstStored(entry->row));
  if (first_stored > 1 && turns > 1) first_kept = std::max(first_kept, first_stored);
  return Kept{entry->row, first_kept, turns};
}

Result<History> ConversationStore::Load(const ConversationKey& key, int turns) {
  HEARTH_ASSIGN(const Kept kept, FindKept(key, turns));
  if (kept.end == 0) return History();
  HEARTH_ASSIGN(const auto first, Read(kept.row, 0, 1));
  HEARTH_ASSIGN(auto rest, Read(kept.row, kept.first, kept.end));
  return History{kept.end, first[0], std::move(rest)};
}

Result<uint64_t> ConversationStore::BytesToLoad(const ConversationKey& key, int turns) {
  HEARTH_ASSIGN(const Kept kept, FindKept(key, turns));
  if (kept.end == 0) return 0;
  HEARTH_ASSIGN(const auto rows,
                database_.Query("SELECT sum(length(turn)) FROM turns WHERE conversation = ?1 AND "
                                "(number = 0 OR number BETWEEN ?2 AND ?3)",
                                {kept.row, kept.first, kept.end - 1}));
  return Database::Integer(rows[0][0]);
}

Status ConversationStore::Update(int64_t row, int turns, int64_t added_bytes) {
  if (snapshot_) snapshot_->BeforeUpdating(row);
  // A damaged turn must not keep later ones from being deleted.
  const auto last = Read(row, std::max(turns - 1, 0), turns).value_or(std::vector<stored::Turn>());
  HEARTH_TRY(
      database_.Query("UPDATE conversations SET turns = ?, tokens = ?, bytes = bytes + ?, updated "
                      "= strftime('%s') WHERE row = ?",
                      {turns, last.empty() ? 0 : last[0].context_tokens(), added_bytes, row}));
  return {};
}

Status ConversationStore::Append(const ConversationKey& key, std::span<const stored::Turn> turns) {
  std::vector<std::string> rows;
  int64_t bytes = 0;
  size_t largest = 0;
  for (const stored::Turn& turn : turns) {
    bytes += std::ssize(rows.emplace_back(Database::Seal(turn)));
    largest = std::max(largest, rows.back().size());
  }
  while (const uint64_t shortfall = DiskShortfall(bytes, largest)) {
    HEARTH_ASSIGN(const bool pruned, Prune(key.uid, shortfall));
    if (!pruned) return DiskFull();
  }
  return Write(bytes, [&]() -> Status {
    HEARTH_ASSIGN(Entry entry, Create(key));
    for (const std::string& data : rows) {
      HEARTH_TRY(database_.Query("INSERT INTO turns VALUES (?, ?, ?)",
                                 {entry.row, entry.turns++, Database::Blob{data}}));
    }
    return Update(entry.row, entry.turns, bytes);
  });
}

Result<std::vector<ipc::Conversation>> ConversationStore::List(uid_t uid,
                                                               const std::string& model) {
  HEARTH_ASSIGN(const auto rows,
                database_.Query("SELECT model, id, turns, tokens, updated FROM conversations "
                                "WHERE uid = ?1 AND ?2 IN ('', model) ORDER BY model, id",
                                {uid, model}));
  std::vector<ipc::Conversation> conversations(rows.size());
  std::ranges::transform(rows, conversations.begin(), Summarize);
  return conversations;
}

Result<ipc::Conversation> ConversationStore::Describe(const ConversationKey& key) {
  HEARTH_ASSIGN(const Entry entry, Find(key));
  HEARTH_ASSIGN(
      const auto rows,
      database_.Query("SELECT model, id, turns, tokens, updated FROM conversations WHERE row = ?",
                      {entry.row}));
  return Summarize(rows[0]);
}

Status ConversationStore::Move(uid_t from, uid_t to) {
  HEARTH_ASSIGN(
      const auto moved,
      database_.Query("UPDATE OR IGNORE conversations SET uid = ? WHERE uid = ? RETURNING row",
                      {to, from}));
  if (moved.empty()) return {};
  HEARTH_TRY(database_.Query("DELETE FROM totals"));
  HEARTH_TRY(database_.Query(kCountTotals));
  return {};
}

Status ConversationStore::Fork(const ConversationKey& key, const std::string& new_id) {
  const ConversationKey new_key{key.uid, key.model, new_id};
  HEARTH_ASSIGN(const Entry from, Find(key));
  if (Find(new_key))
    return Fail(ErrorCode::kAlreadyExists, "conversation '{}' exists already", new_id);
  HEARTH_ASSIGN(const auto size,
                database_.Query("SELECT bytes FROM conversations WHERE row = ?", {from.row}));
  const int64_t bytes = Database::Integer(size[0][0]);
  // A copy is no reason to lose anything.
  HEARTH_TRY(MakeRoom(new_key, bytes, /*may_prune=*/false));
  return Write(bytes, [&]() -> Status {
    HEARTH_ASSIGN(const Entry to, Create(new_key));
    HEARTH_TRY(database_.Query(
        "INSERT INTO turns SELECT ?, number, turn FROM turns WHERE conversation = ?",
        {to.row, from.row}));
    return Update(to.row, from.turns, bytes);
  });
}

Result<int> ConversationStore::TurnsToKeep(const ConversationKey& key, int turns) {
  HEARTH_ASSIGN(const Entry entry, Find(key));
  const int kept = turns < 0 ? entry.turns + turns : turns;
  if (kept < 0 || kept > entry.turns) {
    return Fail(ErrorCode::kInvalidArgument, "conversation '{}' has only {} turns", key.id,
                entry.turns);
  }
  HEARTH_ASSIGN(const int first_stored, FirstStored(entry.row));
  if (kept <= 1 || kept > first_stored) return kept;
  return Fail(ErrorCode::kInvalidArgument,
              "turns 2 to {} of conversation '{}' were pruned for room; keep more than those, or "
              "only the first",
              first_stored, key.id);
}

}  // namespace hearth
