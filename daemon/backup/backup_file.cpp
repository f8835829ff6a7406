#include "daemon/backup/backup_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <cstring>
#include <utility>

#include "engine/base/file_writing.h"

namespace hearth {
namespace {

// As in a package's, the high byte and the line ending show a file that was transferred as text.
constexpr std::string_view kMagic = "\x89HEARTH BACKUP\r\n";

// Several times the largest turn, whose request had at most 4 MiB.
constexpr size_t kMaxRecordBytes = 64 << 20;

constexpr size_t kMostGatheredBytes = 2 << 20;

constexpr const char* kName = "the backup";

// Hearth runs only on little-endian machines.
template <class Number>
std::string_view BytesOf(const Number& number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

template <class Number>
Number NumberIn(std::string_view bytes) {
  Number number = 0;
  std::memcpy(&number, bytes.data(), sizeof number);
  return number;
}

// Seeded with the checksum before, so that a record that is lost, repeated or moved is noticed.
uint64_t Chain(uint64_t before, std::string_view bytes) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), before);
}

std::string Header(uint32_t version) { return std::string(kMagic).append(BytesOf(version)); }

Result<uint64_t> SizeOfRegularFile(int file) {
  struct stat info {};
  if (fstat(file, &info) == 0 && S_ISREG(info.st_mode)) return info.st_size;
  return Fail(ErrorCode::kInvalidArgument, "it is not a regular file");
}

Failure Damaged(uint64_t offset, std::string_view cause) {
  return Fail(ErrorCode::kBadFile, "the backup is damaged at byte {}: {}", offset, cause);
}

}  // namespace

Result<BackupWriter> BackupWriter::Create(int file) {
  HEARTH_ASSIGN(const uint64_t bytes, SizeOfRegularFile(file));
  const int flags = fcntl(file, F_GETFL);
  if (bytes == 0 && (flags & O_ACCMODE) != O_RDONLY && (flags & O_APPEND) == 0)
    return BackupWriter(file);
  return Fail(ErrorCode::kInvalidArgument,
              "a backup needs an empty file that is open for writing, without O_APPEND");
}

BackupWriter::BackupWriter(int file)
    : file_(file), gathered_{0, Header(kBackupVersion)}, checksum_(Chain(0, gathered_.bytes)) {
  gathered_.bytes.append(BytesOf(checksum_));
}

Status BackupWriter::Add(const stored::Record& record) {
  HEARTH_TRY(rules_.Check(record));
  const std::string message = record.SerializeAsString();
  if (message.size() > kMaxRecordBytes) {
    return Fail(ErrorCode::kResourceExhausted, "a record is larger than the limit of {} bytes",
                kMaxRecordBytes);
  }
  const auto length = static_cast<uint32_t>(message.size());
  checksum_ = Chain(checksum_, message);
  gathered_.bytes.append(BytesOf(length)).append(message).append(BytesOf(checksum_));
  return gathered_.bytes.size() > kMostGatheredBytes ? Write(Take()) : Status();
}

BackupWriter::Piece BackupWriter::Take() { return std::exchange(gathered_, {size(), {}}); }

Status BackupWriter::Write(const Piece& piece) const {
  return WriteAt(file_, piece.offset, std::as_bytes(std::span(piece.bytes)), kName);
}

Result<BackupReader> BackupReader::Open(int file) {
  HEARTH_ASSIGN(const uint64_t bytes, SizeOfRegularFile(file));
  BackupReader reader(file, bytes);
  HEARTH_TRY(reader.ReadHeader());
  return reader;
}

Status BackupReader::ReadHeader() {
  HEARTH_ASSIGN(const std::string magic, Read(std::min<uint64_t>(kMagic.size(), file_bytes_)));
  if (!kMagic.starts_with(magic))
    return Fail(ErrorCode::kBadFile, "the file is not a Hearth backup");
  HEARTH_ASSIGN(const uint32_t version, Read(sizeof(uint32_t)).map(NumberIn<uint32_t>));
  HEARTH_ASSIGN(checksum_, Read(sizeof(uint64_t)).map(NumberIn<uint64_t>));
  if (version == 0 || checksum_ != Chain(0, Header(version)))
    return Damaged(0, "its header does not match its checksum");
  if (version <= kBackupVersion) return {};
  return Fail(ErrorCode::kUnsupported,
              "the backup has format version {}, and this daemon knows up to {}; upgrade hearthd",
              version, kBackupVersion);
}

Result<std::string> BackupReader::Read(uint64_t bytes) {
  if (bytes > file_bytes_ - offset_) {
    return Fail(ErrorCode::kBadFile, "the backup is cut short or damaged: it ends after {} bytes",
                file_bytes_);
  }
  std::string data(bytes, '\0');
  HEARTH_TRY(ReadAt(file_, offset_, std::as_writable_bytes(std::span(data)), kName));
  offset_ += bytes;
  return data;
}

Result<stored::Record> BackupReader::Next() {
  const uint64_t start = offset_;
  HEARTH_ASSIGN(const uint32_t length, Read(sizeof(uint32_t)).map(NumberIn<uint32_t>));
  if (length > kMaxRecordBytes) return Damaged(start, "a record is too long");
  HEARTH_ASSIGN(const std::string message, Read(length));
  HEARTH_ASSIGN(const uint64_t checksum, Read(sizeof(uint64_t)).map(NumberIn<uint64_t>));
  if (checksum != Chain(checksum_, message))
    return Damaged(start, "a record does not match its checksum");
  checksum_ = checksum;
  stored::Record record;
  if (!record.ParseFromString(message)) return Damaged(start, "a record cannot be read");
  if (const Status fits = rules_.Check(record); !fits) return Damaged(start, fits.error().message);
  if (record.has_end() && offset_ != file_bytes_) return Damaged(offset_, "more follows its end");
  return record;
}

}  // namespace hearth
