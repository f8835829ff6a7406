// File descriptors, read-only mappings, and files that are written atomically.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "engine/base/result.h"

namespace hearth {

using Path = std::filesystem::path;
using Bytes = std::span<const std::byte>;

// "cannot ACTION PATH: reason", with the reason and the code taken from errno.
Failure ErrnoFailure(std::string_view action, const Path& path);

class UniqueFd {
 public:
  explicit UniqueFd(int fd = -1) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(other.Release()) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~UniqueFd();

  int get() const { return fd_; }
  int Release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// A whole regular file, mapped read-only. Its pages are clean page cache.
class MappedFile {
 public:
  static Result<MappedFile> Open(const Path& path);

  MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  MappedFile& operator=(MappedFile&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MappedFile();

  Bytes bytes() const { return bytes_; }

 private:
  explicit MappedFile(Bytes bytes) : bytes_(bytes) {}

  Bytes bytes_;
};

// Fills all of `bytes`, or fails. `path` is for the message.
Status ReadAt(int fd, uint64_t offset, std::span<std::byte> bytes, const Path& path);

Result<std::string> ReadFile(const Path& path, size_t max_bytes = SIZE_MAX);

// As ReadFile, but drops a leading UTF-8 byte-order mark.
Result<std::string> ReadTextFile(const Path& path, size_t max_bytes = SIZE_MAX);

// A file that is written in its target's folder; Commit syncs and renames it. Until then the target
// is untouched and the data has no name, so even a killed process leaves nothing behind.
class AtomicFile {
 public:
  static Result<AtomicFile> Create(const Path& target);

  AtomicFile(AtomicFile&& other) noexcept
      : target_(std::move(other.target_)),
        temporary_(std::exchange(other.temporary_, {})),
        fd_(std::move(other.fd_)),
        size_(other.size_) {}
  ~AtomicFile();

  Status Append(Bytes bytes);
  Status Overwrite(uint64_t offset, Bytes bytes);
  Status Commit();

  uint64_t size() const { return size_; }
  // A path by which this process can open the data before Commit.
  Path DescriptorPath() const { return fmt::format("/proc/self/fd/{}", fd_.get()); }

 private:
  AtomicFile(Path target, Path temporary, UniqueFd fd)
      : target_(std::move(target)), temporary_(std::move(temporary)), fd_(std::move(fd)) {}

  Path target_;
  Path temporary_;  // Empty while the data has no name.
  UniqueFd fd_;
  uint64_t size_ = 0;
};

// Writes a whole AtomicFile.
Status ReplaceFile(const Path& target, std::string_view contents);

// Makes a rename or an unlink in `folder` durable.
Status SyncFolder(const Path& folder);

}  // namespace hearth
