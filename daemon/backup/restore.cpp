// A restore reads the file twice: first to verify all of it and see what room it needs, and then to
// change the stores. Both passes check every record, since the client can still change the file.
#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <thread>
#include <utility>

#include "daemon/backup/backup.h"
#include "daemon/backup/backup_file.h"
#include "daemon/base/free_space.h"
#include "engine/base/file_writing.h"
#include "engine/package/package.h"

namespace hearth {
namespace {

// For the databases' logs, and the reserve for deleting.
constexpr uint64_t kSpareBytes = 2 << 20;

// What a row takes in the database beside its content.
constexpr uint64_t kRowBytes = 64;

constexpr std::chrono::milliseconds kStalledClientPoll(20);

struct ConversationInFile {
  stored::ConversationHead head;
  BackupReader first_turn;
  uint64_t bytes = kRowBytes, largest_turn_bytes = 0;
};

struct PackageInFile {
  stored::PackageHead head;
  BackupReader first_piece;
};

class Restoration {
 public:
  explicit Restoration(const BackupContext& context) : context_(context) {}

  Result<ipc::BackupContents> Run(const BackupReader& start) {
    HEARTH_TRY(Verify(start));
    HEARTH_TRY(CheckRoom());
    HEARTH_TRY(RestoreModels());
    if (const Status restored = RestoreConversations(start); !restored) {
      return Fail(restored.error().code,
                  "{}; a part is restored, and restoring again does the rest",
                  restored.error().message);
    }
    contents_.set_file_bytes(start.file_bytes());
    return contents_;
  }

 private:
  Result<stored::Record> Next(BackupReader& reader) const {
    HEARTH_TRY(CheckNotCancelled(context_.call));
    return reader.Next();
  }

  // Leaves `reader` after the conversation's last turn.
  Result<ConversationInFile> Measure(const stored::ConversationHead& head,
                                     BackupReader& reader) const {
    ConversationInFile conversation{head, reader};
    while (reader.awaits_more()) {
      HEARTH_ASSIGN(const stored::Record record, Next(reader));
      const uint64_t bytes = record.turn().turn().size() + kRowBytes;
      conversation.bytes += bytes;
      conversation.largest_turn_bytes = std::max(conversation.largest_turn_bytes, bytes);
    }
    return conversation;
  }

  // Calls the store's Holds or Import on its thread.
  template <class Function>
  auto Offer(const ConversationInFile& conversation, Function function) const {
    BackupReader reader = conversation.first_turn;
    const auto next_turn = [&]() -> Result<stored::NumberedTurn> {
      HEARTH_ASSIGN(stored::Record record, Next(reader));
      return std::move(*record.mutable_turn());
    };
    return context_.conversations.Run([&](ConversationStore& store) {
      return (store.*function)(
          {conversation.head, conversation.bytes, conversation.largest_turn_bytes, next_turn});
    });
  }

  Result<std::optional<uint64_t>> StoredBytes(const stored::ConversationHead& head) const {
    return context_.conversations.Run(
        [&](ConversationStore& store) { return store.StoredBytes(ConversationKey::Of(head)); });
  }

  Status Verify(BackupReader reader) {
    for (;;) {
      HEARTH_ASSIGN(const stored::Record record, Next(reader));
      if (record.has_end()) return {};
      if (record.has_conversation()) {
        HEARTH_TRY(VerifyConversation(record.conversation(), reader));
      } else if (record.has_package()) {
        HEARTH_TRY(VerifyPackage(record.package(), reader));
      } else {
        versions_.emplace_back().ParseFromString(record.version());  // The reader has checked it.
      }
    }
  }

  Status VerifyConversation(const stored::ConversationHead& head, BackupReader& reader) {
    contents_.set_conversations(contents_.conversations() + 1);
    HEARTH_ASSIGN(const ConversationInFile conversation, Measure(head, reader));
    HEARTH_ASSIGN(const bool is_stored, Offer(conversation, &ConversationStore::Holds));
    if (is_stored) return {};
    HEARTH_ASSIGN(const std::optional<uint64_t> stored_bytes, StoredBytes(head));
    const uint64_t old_bytes = stored_bytes.value_or(0);
    added_bytes_ += conversation.bytes - std::min(conversation.bytes, old_bytes);
    // ConversationStore::Import asks for twice the old and the new, and a reserve of three turns.
    passing_bytes_ = std::max(
        passing_bytes_, conversation.bytes + 3 * (old_bytes + conversation.largest_turn_bytes));
    return {};
  }

  // A package that the store has, byte for byte, takes no room and keeps its mapping.
  Status VerifyPackage(const stored::PackageHead& head, BackupReader& reader) {
    PackageInFile package{head, reader};
    const Path path = context_.packages.PathOf(head.content_hash());
    const UniqueFd stored(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    std::error_code unknown;
    bool is_stored = stored && file_size(path, unknown) == head.file_bytes();
    std::string own;
    for (uint64_t offset = 0; reader.awaits_more(); offset += own.size()) {
      HEARTH_ASSIGN(const stored::Record record, Next(reader));
      own.resize(record.package_piece().size());
      is_stored = is_stored &&
                  ReadAt(stored.get(), offset, std::as_writable_bytes(std::span(own)), path) &&
                  own == record.package_piece();
    }
    if (is_stored) return {};
    added_bytes_ += head.file_bytes();
    missing_packages_.push_back(std::move(package));
    return {};
  }

  Status CheckRoom() const {
    if (added_bytes_ + passing_bytes_ == 0) return {};
    const uint64_t needed = added_bytes_ + passing_bytes_ + kSpareBytes;
    context_.yield_disk(needed);
    const uint64_t room = FreeSpace(context_.packages.folder());
    if (needed <= room) return {};
    return Fail(ErrorCode::kResourceExhausted,
                "restoring it needs {} bytes, and the state folder has room for {}", needed, room);
  }

  Result<IncomingPackage> Extract(PackageInFile source) const {
    const auto fill = [&](int copy) -> Status {
      for (uint64_t offset = 0; source.first_piece.awaits_more();) {
        HEARTH_ASSIGN(const stored::Record record, Next(source.first_piece));
        const Bytes piece = std::as_bytes(std::span(record.package_piece()));
        HEARTH_TRY(WriteAt(copy, offset, piece, context_.packages.folder()));
        offset += piece.size();
      }
      return {};
    };
    HEARTH_ASSIGN(IncomingPackage copy, context_.packages.Receive(source.head.file_bytes(), fill));
    const auto package = Package::Open(copy.path());
    if (!package) return InContext("a package in the backup", package.error());
    if ((*package)->ContentHashText() != source.head.content_hash())
      return Fail(ErrorCode::kBadFile, "the backup is damaged: a package has another's hash");
    return copy;
  }

  Status RestoreModels() {
    std::map<std::string, IncomingPackage> packages;
    for (const PackageInFile& package : missing_packages_) {
      HEARTH_ASSIGN(IncomingPackage copy, Extract(package));
      packages.emplace(package.head.content_hash(), std::move(copy));
    }
    std::map<std::string, std::string> newest_hashes;
    for (const ipc::ModelInfo& version : versions_)
      newest_hashes[version.name()] = version.content_hash();
    contents_.set_models(newest_hashes.size());
    const auto replace = [&](Registry& registry) -> Result<std::vector<std::string>> {
      // A name that goes on meaning the same package stays loaded, with its KV.
      std::erase_if(newest_hashes, [&](const auto& entry) {
        const Result<Registry::Entry> current = registry.Find(entry.first);
        return current && current->path == context_.packages.PathOf(entry.second);
      });
      HEARTH_ASSIGN(auto replaced, registry.Replace(versions_, std::move(packages)));
      for (const auto& [name, hash] : newest_hashes) context_.retire(name);
      return replaced;
    };
    HEARTH_ASSIGN(const auto replaced, context_.registry.Run(replace));
    for (const std::string& name : replaced) {
      ipc::Event event;
      event.mutable_replaced()->set_model(name);
      context_.call.Send(std::move(event));
    }
    return {};
  }

  Status RestoreConversations(BackupReader reader) const {
    for (;;) {
      // Or the events for a client that does not read would pile up.
      while (context_.call.stalled() && !context_.call.cancelled())
        std::this_thread::sleep_for(kStalledClientPoll);
      HEARTH_ASSIGN(const stored::Record record, Next(reader));
      if (!record.has_conversation()) return {};
      const stored::ConversationHead& head = record.conversation();
      HEARTH_ASSIGN(const ConversationInFile conversation, Measure(head, reader));
      if (const Status restored = RestoreConversation(conversation); !restored) {
        return InContext(fmt::format("conversation '{}' of uid {} with model '{}'", head.id(),
                                     head.uid(), head.model()),
                         restored.error());
      }
    }
  }

  Status RestoreConversation(const ConversationInFile& conversation) const {
    HEARTH_ASSIGN(const bool is_stored, Offer(conversation, &ConversationStore::Holds));
    if (is_stored) return {};
    const ConversationKey key = ConversationKey::Of(conversation.head);
    HEARTH_ASSIGN(const auto lease, context_.lock(key));
    HEARTH_ASSIGN(const std::optional<uint64_t> old_bytes, StoredBytes(conversation.head));
    // As in a delete, the KV goes first, so that a crash leaves none that no turn accounts for.
    if (old_bytes) HEARTH_TRY(context_.erase_kv(key));
    HEARTH_TRY(Offer(conversation, &ConversationStore::Import));
    if (!old_bytes) return {};
    ipc::Event event;
    event.mutable_replaced()->set_model(key.model);
    event.mutable_replaced()->set_conversation(key.id);
    event.mutable_replaced()->set_uid(key.uid);
    context_.call.Send(std::move(event));
    return {};
  }

  const BackupContext& context_;
  ipc::BackupContents contents_;
  std::vector<ipc::ModelInfo> versions_;
  std::vector<PackageInFile> missing_packages_;
  uint64_t added_bytes_ = 0;    // What the state folder grows by.
  uint64_t passing_bytes_ = 0;  // The most that one conversation needs beyond that, for a while.
};

}  // namespace

Result<ipc::BackupContents> Restore(const BackupContext& context, int file) {
  HEARTH_ASSIGN(const BackupReader reader, BackupReader::Open(file));
  return Restoration(context).Run(reader);
}

}  // namespace hearth
