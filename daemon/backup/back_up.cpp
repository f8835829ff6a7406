#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <utility>

#include "daemon/backup/backup.h"
#include "daemon/backup/backup_file.h"
#include "engine/package/content_hasher.h"
#include "engine/package/package.h"

namespace hearth {
namespace {

// A turn waits for at most one such piece of conversations to be read.
constexpr int64_t kPieceBytes = 256 << 10;

// On a shared disk, a turn's sync may have to wait for all that is unsynced.
constexpr uint64_t kMostUnsyncedBytes = 16 << 20;

// The packages are open, so that removing a model takes nothing from the backup.
struct Models {
  struct OpenPackage {
    std::string model;  // One that has it.
    UniqueFd file;
  };

  std::vector<ipc::ModelInfo> versions;
  std::map<std::string, OpenPackage> packages;  // By hash.
};

Failure BadPackage(const std::string& model, const Error& cause) {
  return Fail(cause.code, "a package of model '{}': {}; add it again, or remove the model", model,
              cause.message);
}

Result<Models> OpenModels(Registry& registry) {
  Models models;
  HEARTH_ASSIGN(models.versions, registry.Versions());
  for (const ipc::ModelInfo& version : models.versions) {
    const Path path = registry.store().PathOf(version.content_hash());
    UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) return BadPackage(version.name(), ErrnoFailure("open", path).value());
    models.packages[version.content_hash()] = {version.name(), std::move(file)};
  }
  return models;
}

class Backup {
 public:
  Backup(const BackupContext& context, int file, BackupWriter writer)
      : context_(context), file_(file), writer_(std::move(writer)) {}

  Result<ipc::BackupContents> Run() {
    HEARTH_ASSIGN(const Models models, AddConversations());
    for (const auto& [hash, package] : models.packages) HEARTH_TRY(AddPackage(hash, package));
    stored::Record record;
    std::string last_name;
    for (const ipc::ModelInfo& version : models.versions) {
      record.set_version(version.SerializeAsString());
      HEARTH_TRY(Add(record));
      if (std::exchange(last_name, version.name()) != version.name())
        contents_.set_models(contents_.models() + 1);
    }
    record.set_end(true);
    HEARTH_TRY(Add(record));
    HEARTH_TRY(Sync());
    contents_.set_file_bytes(writer_.size());
    return contents_;
  }

 private:
  // Gives the models as they were when the conversations' snapshot began. Until it returns, the
  // writer belongs to the conversations' thread, where any deletion may add to it.
  Result<Models> AddConversations() {
    const auto end_export = [](const BackupContext* context) {
      context->conversations.Run([](ConversationStore& store) { store.EndExport(); });
    };
    const std::unique_ptr<const BackupContext, decltype(end_export)> guard(&context_);
    HEARTH_TRY(context_.conversations.Run([this](ConversationStore& store) {
      return store.BeginExport([this](const stored::Record& record) -> Status {
        HEARTH_TRY(CheckNotCancelled(context_.call));
        if (record.has_conversation()) contents_.set_conversations(contents_.conversations() + 1);
        return writer_.Add(record);
      });
    }));
    HEARTH_ASSIGN(Models models, context_.registry.Run(OpenModels));
    for (bool done = false; !done;) {
      const auto read_piece = [&](ConversationStore& store) -> Result<BackupWriter::Piece> {
        HEARTH_ASSIGN(done, store.ContinueExport(kPieceBytes));
        return writer_.Take();
      };
      HEARTH_ASSIGN(const BackupWriter::Piece piece, context_.conversations.Run(read_piece));
      HEARTH_TRY(Write(piece));
    }
    return models;
  }

  // It checks the package as it reads, so that a damaged one does not pass for a sound backup. It
  // does not use the mapping, whose pages would count as the daemon's memory.
  Status AddPackage(const std::string& hash, const Models::OpenPackage& source) {
    const auto package = Package::Open(fmt::format("/proc/self/fd/{}", source.file.get()));
    if (!package) return BadPackage(source.model, package.error());
    const PackageHeader& header = (*package)->header();
    stored::Record record;
    record.mutable_package()->set_content_hash(hash);
    record.mutable_package()->set_file_bytes(header.file_bytes);
    HEARTH_TRY(Add(record));
    ContentHasher hasher;
    for (uint64_t offset = 0; offset < header.file_bytes; offset += kPieceBytes) {
      std::string& piece = *record.mutable_package_piece();
      piece.resize(std::min<uint64_t>(kPieceBytes, header.file_bytes - offset));
      const auto bytes = std::as_writable_bytes(std::span(piece));
      if (const Status read = ReadAt(source.file.get(), offset, bytes, "its file"); !read)
        return BadPackage(source.model, read.error());
      hasher.Add(bytes.subspan(offset == 0 ? sizeof header : 0));
      HEARTH_TRY(Add(record));
    }
    if (hasher.Digest() == header.content_hash && (*package)->ContentHashText() == hash) return {};
    return BadPackage(source.model, {ErrorCode::kBadFile, "its content does not match its hash"});
  }

  Status Add(const stored::Record& record) {
    HEARTH_TRY(writer_.Add(record));
    return Write(writer_.Take());
  }

  Status Write(const BackupWriter::Piece& piece) {
    HEARTH_TRY(CheckNotCancelled(context_.call));
    HEARTH_TRY(writer_.Write(piece));
    if (piece.offset < synced_bytes_ + kMostUnsyncedBytes) return {};
    synced_bytes_ = piece.offset;
    return Sync();
  }

  Status Sync() const {
    if (fdatasync(file_) != 0) return ErrnoFailure("write", "the backup");
    return {};
  }

  const BackupContext& context_;
  const int file_;
  BackupWriter writer_;
  uint64_t synced_bytes_ = 0;
  ipc::BackupContents contents_;
};

}  // namespace

Result<ipc::BackupContents> BackUp(const BackupContext& context, int file) {
  HEARTH_ASSIGN(BackupWriter writer, BackupWriter::Create(file));
  return Backup(context, file, std::move(writer)).Run();
}

}  // namespace hearth
