#include "engine/base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "engine/base/file_writing.h"

namespace hearth {
namespace {

ErrorCode CodeOf(int number) {
  switch (number) {
    case ENOENT:
    case ENOTDIR: return ErrorCode::kNotFound;
    case EACCES:
    case EPERM:
    case EROFS: return ErrorCode::kPermissionDenied;
    case ENOSPC:
    case EDQUOT:
    case ENOMEM:
    case EMFILE:
    case ENFILE: return ErrorCode::kResourceExhausted;
    default: return ErrorCode::kIo;
  }
}

Path FolderOf(const Path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

}  // namespace

Failure ErrnoFailure(std::string_view action, const Path& path) {
  const int number = errno;
  return Fail(CodeOf(number), "cannot {} {}: {}", action, path.string(),
              std::generic_category().message(number));
}

UniqueFd::~UniqueFd() {
  if (fd_ >= 0) close(fd_);
}

Result<MappedFile> MappedFile::Open(const Path& path) {
  // O_NONBLOCK: opening a named pipe would otherwise wait for a writer.
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info {};
  if (!fd || fstat(fd.get(), &info) != 0) return ErrnoFailure("open", path);
  if (!S_ISREG(info.st_mode)) {
    return Fail(ErrorCode::kBadFile, "{} is not a regular file", path.string());
  }
  const auto size = static_cast<size_t>(info.st_size);
  if (size == 0) return MappedFile({});
  void* data = mmap(nullptr, size, PROT_READ, MAP_SHARED, fd.get(), 0);
  if (data == MAP_FAILED) return ErrnoFailure("map", path);
  return MappedFile({static_cast<const std::byte*>(data), size});
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

Status ReadAt(int fd, uint64_t offset, std::span<std::byte> bytes, const Path& path) {
  while (!bytes.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pread(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset)));
    if (count < 0) return ErrnoFailure("read", path);
    if (count == 0) return Fail(ErrorCode::kBadFile, "{} is truncated", path.string());
    bytes = bytes.subspan(count);
    offset += count;
  }
  return {};
}

Status WriteAt(int fd, uint64_t offset, Bytes bytes, const Path& path) {
  while (!bytes.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset)));
    if (count < 0) return ErrnoFailure("write", path);
    bytes = bytes.subspan(count);
    offset += count;
  }
  return {};
}

Result<std::string> ReadFile(const Path& path, size_t max_bytes) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return ErrnoFailure("open", path);
  std::string content;
  char buffer[1 << 16];
  for (;;) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd.get(), buffer, sizeof buffer));
    if (count < 0) return ErrnoFailure("read", path);
    if (count == 0) return content;
    content.append(buffer, count);
    if (content.size() > max_bytes) {
      return Fail(ErrorCode::kResourceExhausted, "{} is larger than the limit of {} bytes",
                  path.string(), max_bytes);
    }
  }
}

Result<std::string> ReadTextFile(const Path& path, size_t max_bytes) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  HEARTH_ASSIGN(std::string text, ReadFile(path, max_bytes));
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

Path TemporaryName(const Path& target) {
  return FolderOf(target) / fmt::format(".{}.{}.partial", target.filename().string(), gettid());
}

Result<AtomicFile> AtomicFile::Create(const Path& target) {
  // The rename would replace a device such as /dev/null just as well.
  if (struct stat info{}; stat(target.c_str(), &info) == 0 && !S_ISREG(info.st_mode)) {
    return Fail(ErrorCode::kInvalidArgument, "cannot write {}: it is not a regular file",
                target.string());
  }
  UniqueFd fd(open(FolderOf(target).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  Path temporary;
  if (!fd && errno == EOPNOTSUPP) {  // FAT and NFS have no nameless files.
    temporary = TemporaryName(target);
    fd = UniqueFd(open(temporary.c_str(), O_CREAT | O_TRUNC | O_WRONLY | O_CLOEXEC, 0666));
  }
  if (!fd) return ErrnoFailure("write", target);
  return AtomicFile(target, temporary, std::move(fd));
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

Status AtomicFile::Append(Bytes bytes) {
  HEARTH_TRY(Overwrite(size_, bytes));
  size_ += bytes.size();
  return {};
}

Status AtomicFile::Overwrite(uint64_t offset, Bytes bytes) {
  return WriteAt(fd_.get(), offset, bytes, target_);
}

Status AtomicFile::Commit() {
  if (fsync(fd_.get()) != 0) return ErrnoFailure("write", target_);
  if (temporary_.empty()) {
    // linkat cannot replace a file, so the data gets a temporary name first.
    temporary_ = TemporaryName(target_);
    unlink(temporary_.c_str());
    const Path self = DescriptorPath();
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return ErrnoFailure("write", target_);
    }
  }
  if (rename(temporary_.c_str(), target_.c_str()) != 0) return ErrnoFailure("write", target_);
  temporary_.clear();
  return SyncFolder(FolderOf(target_));
}

Status ReplaceFile(const Path& target, std::string_view contents) {
  HEARTH_ASSIGN(AtomicFile file, AtomicFile::Create(target));
  HEARTH_TRY(file.Append(std::as_bytes(std::span(contents))));
  return file.Commit();
}

Status SyncFolder(const Path& folder) {
  const UniqueFd fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!fd || fsync(fd.get()) != 0) return ErrnoFailure("sync", folder);
  return {};
}

}  // namespace hearth
