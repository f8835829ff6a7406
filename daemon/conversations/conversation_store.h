// Named conversations, in sqlite. A change is durable when its function returns. Belongs to one
// thread.
#pragma once

#include <sys/types.h>

#include <climits>
#include <compare>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/conversations/conversation_snapshot.h"
#include "daemon/conversations/deletion_reserve.h"
#include "daemon/conversations/turn.pb.h"
#include "daemon/registry/database.h"
#include "ipc/hearth.pb.h"

namespace hearth {

struct ConversationKey {
  uid_t uid;
  std::string model;
  std::string id;

  static ConversationKey Of(const stored::ConversationHead& head) {
    return {head.uid(), head.model(), head.id()};
  }

  // Unique within the uid, because no name can contain a newline.
  std::string Label() const { return model + '\n' + id; }

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads a defaulted comparison.
  auto operator<=>(const ConversationKey&) const = default;
};

// The turns of a conversation that are still in the model's context.
struct History {
  int turns = 0;       // How many the whole conversation has, including dropped turns.
  stored::Turn first;  // Holds the system prompt, so it is loaded even after it has been dropped.
  std::vector<stored::Turn> kept;  // The latest turns, which have not been dropped.

  int first_kept() const { return turns - static_cast<int>(kept.size()); }
};

class ConversationStore {
 public:
  struct Limits {
    int64_t conversations_per_uid = 4096;
    int64_t bytes_per_uid = 256 << 20;
  };

  static Result<ConversationStore> Open(const Path& state_dir, Limits limits);
  static Result<ConversationStore> Open(const Path& state_dir) { return Open(state_dir, Limits()); }

  // Before anything is refused for lack of disk space, `yield` is called to free that many bytes.
  void OnLowDisk(std::function<void(uint64_t free_bytes)> yield) { yield_ = std::move(yield); }
  // `progressed` is called after each piece of a deletion or a transfer, which may take minutes.
  void OnProgress(std::function<void()> progressed) { progressed_ = std::move(progressed); }

  // Fails if the user is at a limit or the disk is full, so that the daemon never computes an
  // answer that it cannot store. First prunes the user's dropped turns, if that would make enough
  // room.
  Status MakeRoomFor(const ConversationKey& key) { return MakeRoom(key, 1, /*may_prune=*/true); }

  // Returns an empty history if the conversation does not exist.
  Result<History> Load(const ConversationKey& key) { return Load(key, INT_MAX); }
  // Returns the history as it was after the conversation's first `turns` turns.
  Result<History> Load(const ConversationKey& key, int turns);
  // The size of the rows that Load would read.
  Result<uint64_t> BytesToLoad(const ConversationKey& key, int turns = INT_MAX);
  Status Append(const ConversationKey& key, std::span<const stored::Turn> turns);

  // Returns the conversations without their messages, sorted by model and id. An empty `model`
  // means every model.
  Result<std::vector<ipc::Conversation>> List(uid_t uid, const std::string& model);
  Result<ipc::Conversation> Describe(const ConversationKey& key);

  // Transfers one user's conversations to another, except those whose names `to` already uses.
  Status Move(uid_t from, uid_t to);

  Status Fork(const ConversationKey& key, const std::string& new_id);

  // Returns how many turns a rewind would keep. A negative `turns` counts from the end.
  Result<int> TurnsToKeep(const ConversationKey& key, int turns);

  // Once Rewind, Delete or DeleteAll returns, no file holds the deleted text. They work on a full
  // disk. They delete in pieces, from the newest turn back, so a crash may leave the older turns.
  Status Rewind(const ConversationKey& key, int turns);
  Status Delete(const ConversationKey& key);
  Status DeleteAll(uid_t uid);

  Status Check() { return database_.CheckIntegrity(); }

  // ---- conversation_transfer.cpp
  // Starts an export, which passes every conversation to `sink` as it is now, whatever changes
  // later. Only one export may run at a time.
  Status BeginExport(ConversationSnapshot::Sink sink);
  // Passes about `bytes` more to the sink. Returns true once the sink has everything.
  Result<bool> ContinueExport(int64_t bytes) { return snapshot_->Continue(bytes); }
  void EndExport() { snapshot_.reset(); }

  // A conversation from a backup. Each call to `next_turn` returns its next stored turn.
  struct Incoming {
    const stored::ConversationHead& head;
    uint64_t bytes, largest_turn_bytes;
    FunctionRef<Result<stored::NumberedTurn>()> next_turn;
  };
  // Returns the conversation's size in the database, or nothing if it does not exist.
  Result<std::optional<uint64_t>> StoredBytes(const ConversationKey& key);
  // Whether the store already has an identical conversation.
  Result<bool> Holds(const Incoming& conversation);
  // Stores the conversation in one transaction, ignoring the user's limits. An existing
  // conversation of the same name is erased as thoroughly as by Delete.
  Status Import(const Incoming& conversation);

 private:
  struct Entry {
    int64_t row;
    int turns;
  };

  ConversationStore(const Path& state_dir, Database database, Limits limits)
      : folder_(state_dir),
        database_(std::move(database)),
        reserve_(state_dir / "reserve"),
        limits_(limits) {}

  Result<Entry> Find(const ConversationKey& key);
  Result<Entry> Create(const ConversationKey& key);
  Result<std::vector<stored::Turn>> Read(int64_t row, int first, int end);
  Status Update(int64_t row, int turns, int64_t added_bytes);

  // Returns the number of the oldest turn, apart from turn 0, that has not been pruned.
  Result<int> FirstStored(int64_t row);
  // The turns in a context are turn 0 and the range [first, end). `end` is 0 if there are no turns.
  struct Kept {
    int64_t row = 0;
    int first = 0;
    int end = 0;
  };
  Result<Kept> FindKept(const ConversationKey& key, int turns);
  Status MakeRoom(const ConversationKey& key, int64_t bytes, bool may_prune);
  // Returns how many more free bytes the disk needs in order to write `bytes` in one transaction,
  // and to delete a row of `row_bytes` later.
  uint64_t DiskShortfall(uint64_t bytes, uint64_t row_bytes);
  // Runs `change` as a transaction that writes `bytes`. On a full disk it borrows the reserve.
  Status Write(uint64_t bytes, FunctionRef<Status()> change);
  Failure DiskFull() const;

  // ---- turn_deletion.cpp
  static constexpr int64_t kSmallestPieceBytes = 128 << 10, kLargestPieceBytes = 8 << 20;
  // Deletes at most about `budget` bytes, and subtracts them from `budget`. Returns whether the
  // deletion is complete.
  using Piece = FunctionRef<Result<bool>(int64_t& budget)>;
  Status Erase(Piece piece);
  Status ShrinkFile();
  Result<bool> DeleteTurns(int64_t row, int first, int end, bool newest_first, int64_t& budget);
  Result<bool> DeleteConversation(int64_t row, int64_t& budget);
  // Prunes some of the user's dropped turns. Returns false, and prunes nothing, if all of them
  // together are smaller than `shortfall`.
  Result<bool> Prune(uid_t uid, uint64_t shortfall);

  Path folder_;
  Database database_;
  DeletionReserve reserve_;
  Limits limits_;
  std::optional<ConversationSnapshot> snapshot_;  // During an export.
  std::function<void(uint64_t)> yield_ = [](uint64_t) {};
  std::function<void()> progressed_ = [] {};
};

}  // namespace hearth
