#include <sys/mman.h>
#include <xxhash.h>

#include <cstring>
#include <vector>

#include "daemon/backup/backup_file.h"
#include "engine/base/file_writing.h"
#include "tests/fuzz/targets.h"

namespace hearth::fuzz {
namespace {

// With every checksum made right, so that a mutation reaches what lies behind them.
std::string Resealed(std::string file) {
  constexpr size_t kHeaderBytes = 20;
  uint64_t checksum = 0;
  for (size_t start = 0, size = kHeaderBytes; start + size + sizeof checksum <= file.size();) {
    checksum = XXH3_64bits_withSeed(&file[start], size, checksum);
    std::memcpy(&file[start + size], &checksum, sizeof checksum);
    uint32_t length = 0;
    start += size + sizeof checksum + sizeof length;
    if (start <= file.size()) std::memcpy(&length, &file[start - sizeof length], sizeof length);
    size = length;
  }
  return file;
}

// Nothing if the file is refused.
std::vector<stored::Record> RecordsOf(int file) {
  Result<BackupReader> reader = BackupReader::Open(file);
  std::vector<stored::Record> records;
  while (reader && (records.empty() || !records.back().has_end())) {
    Result<stored::Record> record = reader->Next();
    if (!record) return {};
    records.push_back(std::move(*record));
  }
  return records;
}

}  // namespace

// What the reader takes, the writer can write, and that is read again.
void Backup(std::string_view data) {
  for (const std::string& content : {std::string(data), Resealed(std::string(data))}) {
    const UniqueFd file(memfd_create("backup", 0)), copy(memfd_create("copy", 0));
    Require(WriteAt(file.get(), 0, std::as_bytes(std::span(content)), "").has_value(),
            "cannot write the input");
    const std::vector<stored::Record> records = RecordsOf(file.get());
    BackupWriter writer = BackupWriter::Create(copy.get()).value();
    for (const stored::Record& record : records)
      Require(writer.Add(record).has_value(), "a record that was read cannot be written");
    Require(writer.Write(writer.Take()).has_value(), "cannot write the copy");
    Require(RecordsOf(copy.get()).size() == records.size(), "the copy cannot be read");
  }
}

}  // namespace hearth::fuzz
