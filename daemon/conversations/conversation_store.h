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

  // Unique within the uid: no name has a control character.
  std::string Label() const { return model + '\n' + id; }

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads a defaulted comparison.
  auto operator<=>(const ConversationKey&) const = default;
};

// The turns that are still in the context.
struct History {
  int turns = 0;       // Of the whole conversation.
  stored::Turn first;  // It has the system prompt, so it is read even once it is dropped.
  std::vector<stored::Turn> kept;  // The last ones.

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

  // `yield` is asked to leave so many bytes free on the disk, before anything is refused for space.
  void OnLowDisk(std::function<void(uint64_t free_bytes)> yield) { yield_ = std::move(yield); }
  // `progressed` is called after each piece of a deletion or a transfer, which may take minutes.
  void OnProgress(std::function<void()> progressed) { progressed_ = std::move(progressed); }

  // Refuses a user who is at a limit, or a disk that is full, so that no answer is computed that
  // cannot be stored. It prunes that user's turns that were dropped from their contexts, if that
  // makes the room.
  Status MakeRoomFor(const ConversationKey& key) { return MakeRoom(key, 1, /*may_prune=*/true); }

  // Empty for a conversation that does not exist.
  Result<History> Load(const ConversationKey& key) { return Load(key, INT_MAX); }
  // As it was after its first `turns`.
  Result<History> Load(const ConversationKey& key, int turns);
  // The size of the rows that Load would read.
  Result<uint64_t> BytesToLoad(const ConversationKey& key, int turns = INT_MAX);
  Status Append(const ConversationKey& key, std::span<const stored::Turn> turns);

  // Without messages, sorted by model and id. An empty `model` stands for all.
  Result<std::vector<ipc::Conversation>> List(uid_t uid, const std::string& model);
  Result<ipc::Conversation> Describe(const ConversationKey& key);

  // Gives one user's conversations to another, but for those whose names that one has.
  Status Move(uid_t from, uid_t to);

  Status Fork(const ConversationKey& key, const std::string& new_id);

  // How many turns a rewind keeps. A negative `turns` counts from the end.
  Result<int> TurnsToKeep(const ConversationKey& key, int turns);

  // When these return, no file holds what they deleted. They work on a full disk, from the newest
  // turn back, so a crash may leave a part done.
  Status Rewind(const ConversationKey& key, int turns);
  Status Delete(const ConversationKey& key);
  Status DeleteAll(uid_t uid);

  Status Check() { return database_.CheckIntegrity(); }

  // ---- conversation_transfer.cpp
  // `sink` will get every conversation as it is now, whatever changes later. One export at a time.
  Status BeginExport(ConversationSnapshot::Sink sink);
  // Gives the sink about `bytes` more. True once it has all.
  Result<bool> ContinueExport(int64_t bytes) { return snapshot_->Continue(bytes); }
  void EndExport() { snapshot_.reset(); }

  // A conversation from a backup. `next_turn` gives its stored turns in order, through the last.
  struct Incoming {
    const stored::ConversationHead& head;
    uint64_t bytes, largest_turn_bytes;
    FunctionRef<Result<stored::NumberedTurn>()> next_turn;
  };
  // What the conversation takes up. Nothing if it does not exist.
  Result<std::optional<uint64_t>> StoredBytes(const ConversationKey& key);
  // Whether the store has exactly that conversation.
  Result<bool> Holds(const Incoming& conversation);
  // In one transaction, and whatever the user's limits. One of the same name is erased as by
  // Delete.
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

  // The first turn after the very first that has not been pruned.
  Result<int> FirstStored(int64_t row);
  // The turns in a context: the first, and these. `end` is 0 if it has none.
  struct Kept {
    int64_t row = 0;
    int first = 0;
    int end = 0;
  };
  Result<Kept> FindKept(const ConversationKey& key, int turns);
  Status MakeRoom(const ConversationKey& key, int64_t bytes, bool may_prune);
  // What the disk lacks to write `bytes` in one transaction, and to delete `row_bytes` later.
  uint64_t DiskShortfall(uint64_t bytes, uint64_t row_bytes);
  // That transaction.
  Status Write(uint64_t bytes, FunctionRef<Status()> change);
  Failure DiskFull() const;

  // ---- turn_deletion.cpp
  static constexpr int64_t kSmallestPieceBytes = 128 << 10, kLargestPieceBytes = 8 << 20;
  // Deletes about `budget` bytes at most, and takes them off it. Gives whether all is done.
  using Piece = FunctionRef<Result<bool>(int64_t& budget)>;
  Status Erase(Piece piece);
  Status ShrinkFile();
  Result<bool> DeleteTurns(int64_t row, int first, int end, bool newest_first, int64_t& budget);
  Result<bool> DeleteConversation(int64_t row, int64_t& budget);
  // Prunes some of the user's dropped turns, unless all of them have fewer bytes than `shortfall`.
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
