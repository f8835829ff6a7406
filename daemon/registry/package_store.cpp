#include "daemon/registry/package_store.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <tuple>
#include <vector>

#include "daemon/base/free_space.h"

namespace hearth {
namespace {

constexpr char kExtension[] = ".hearth";
constexpr char kIncomingPrefix[] = "incoming-";

// A fraction of a second even on flash, so that a cancel is noticed soon.
constexpr off_t kCopyPieceBytes = 16 << 20;

// Reads rather than maps, because a bad sector in a mapping would end the process.
bool HaveSameBytes(const Path& first, const Path& second) {
  constexpr size_t kPieceBytes = 64 << 10;
  std::error_code error;
  const uintmax_t size = file_size(first, error);
  if (error || file_size(second, error) != size) return false;
  const UniqueFd one(open(first.c_str(), O_RDONLY | O_CLOEXEC));
  const UniqueFd other(open(second.c_str(), O_RDONLY | O_CLOEXEC));
  std::vector<std::byte> ones, others;
  for (uintmax_t at = 0; at < size; at += kPieceBytes) {
    ones.resize(std::min<uintmax_t>(kPieceBytes, size - at));
    others.resize(ones.size());
    if (!ReadAt(one.get(), at, ones, first) || !ReadAt(other.get(), at, others, second) ||
        ones != others) {
      return false;
    }
  }
  return true;
}

}  // namespace

IncomingPackage::~IncomingPackage() {
  if (!path_.empty()) unlink(path_.c_str());
}

Result<IncomingPackage> PackageStore::Receive(int source,
                                              const std::function<bool()>& cancelled) const {
  struct stat info {};
  if (fstat(source, &info) != 0 || !S_ISREG(info.st_mode)) {
    return Fail(ErrorCode::kBadFile, "it is not a regular file");
  }
  return Receive(info.st_size, [&](int copy) -> Status {
    // The offset is our own: the descriptor's is shared with the client.
    for (off_t offset = 0; offset < info.st_size;) {
      if (cancelled()) return Fail(ErrorCode::kIo, "the request was cancelled");
      const size_t piece = std::min(kCopyPieceBytes, info.st_size - offset);
      const ssize_t count = TEMP_FAILURE_RETRY(sendfile(copy, source, &offset, piece));
      if (count < 0) return ErrnoFailure("copy it to", folder_);
      if (count == 0)
        return Fail(ErrorCode::kBadFile, "it was truncated while it was being copied");
    }
    return {};
  });
}

Result<IncomingPackage> PackageStore::Receive(uint64_t bytes,
                                              FunctionRef<Status(int copy)> fill) const {
  const uint64_t room = FreeSpace(folder_);
  if (bytes > room) {
    return Fail(ErrorCode::kResourceExhausted, "it has {} bytes, and {} has room for {}", bytes,
                folder_.string(), room);
  }

  std::string name = folder_ / fmt::format("{}XXXXXX", kIncomingPrefix);
  const UniqueFd copy(mkostemp(name.data(), O_CLOEXEC));
  if (!copy) return ErrnoFailure("write to", folder_);
  IncomingPackage package(name);
  // So that KV does not fill the room meanwhile. If this fails for space, so does the copy.
  std::ignore = fallocate(copy.get(), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(bytes));
  HEARTH_TRY(fill(copy.get()));
  if (fchmod(copy.get(), S_IRUSR) != 0 || fsync(copy.get()) != 0) {
    return ErrnoFailure("write to", folder_);
  }
  return package;
}

void PackageStore::Compare(IncomingPackage& package, const std::string& hash) const {
  package.is_duplicate_ = HaveSameBytes(package.path(), PathOf(hash));
}

Status PackageStore::Keep(IncomingPackage package, const std::string& hash) {
  const Path target = PathOf(hash);
  if (package.is_duplicate_ && access(target.c_str(), F_OK) == 0) return SyncFolder(folder_);
  if (rename(package.path_.c_str(), target.c_str()) != 0) return ErrnoFailure("write", target);
  package.path_.clear();
  return SyncFolder(folder_);
}

void PackageStore::Delete(const std::string& hash) { unlink(PathOf(hash).c_str()); }

void PackageStore::Sweep(const std::set<std::string>& hashes) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder_, error), end; entry != end;
       entry.increment(error)) {
    const Path& path = entry->path();
    const bool unlisted = path.extension() == kExtension && !hashes.contains(path.stem());
    if (unlisted || path.filename().string().starts_with(kIncomingPrefix)) unlink(path.c_str());
  }
}

Path PackageStore::PathOf(const std::string& hash) const { return folder_ / (hash + kExtension); }

}  // namespace hearth
