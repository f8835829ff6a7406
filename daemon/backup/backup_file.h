// A backup file: a header, and then records whose checksums also cover everything before them.
// docs/backup.md describes the format. Neither class owns its descriptor or moves the file offset,
// which the client shares.
//
//   HEARTH_ASSIGN(BackupReader reader, BackupReader::Open(file));
//   for (stored::Record record; !record.has_end();) { HEARTH_ASSIGN(record, reader.Next()); }
#pragma once

#include <cstdint>
#include <string>

#include "daemon/backup/record_rules.h"

namespace hearth {

inline constexpr uint32_t kBackupVersion = 1;

// Belongs to one thread at a time, except for Write.
class BackupWriter {
 public:
  struct Piece {
    uint64_t offset = 0;
    std::string bytes;
  };

  // Fails unless `file` is an empty regular file that is open for writing.
  static Result<BackupWriter> Create(int file);

  // Buffers the record in memory. Writes to the file only if a few megabytes have built up without
  // a call to Take.
  Status Add(const stored::Record& record);
  // Returns the buffered bytes, so that a thread that may wait for the disk can Write them.
  Piece Take();
  Status Write(const Piece& piece) const;

  uint64_t size() const { return gathered_.offset + gathered_.bytes.size(); }

 private:
  explicit BackupWriter(int file);

  int file_;
  Piece gathered_;
  uint64_t checksum_;
  RecordRules rules_;
};

// Copying a reader saves its position: the copy continues from the same record.
class BackupReader {
 public:
  static Result<BackupReader> Open(int file);

  // Returns the next record, once it has passed its checksum and RecordRules. The last has `end`.
  Result<stored::Record> Next();

  bool awaits_more() const { return rules_.awaits_more(); }
  uint64_t file_bytes() const { return file_bytes_; }

 private:
  BackupReader(int file, uint64_t file_bytes) : file_(file), file_bytes_(file_bytes) {}

  Status ReadHeader();
  Result<std::string> Read(uint64_t bytes);

  int file_;
  uint64_t file_bytes_;
  uint64_t offset_ = 0;
  uint64_t checksum_ = 0;
  RecordRules rules_;
};

}  // namespace hearth
