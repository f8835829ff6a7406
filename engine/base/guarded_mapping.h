// A read-only mapping of a file that may be truncated or overwritten, or whose disk may fail.
//
//   HEARTH_ASSIGN(const auto mapping, GuardedMapping::Open(path));
//   const float sum = Sum(mapping->bytes());
//   HEARTH_TRY(mapping->Check());  // Only now can `sum` be trusted.
//
// A read that would end the process with SIGBUS yields zeros instead, and Check reports it. Any
// byte may thus change at any time, so data that must stay valid, such as a table of offsets,
// should be copied out with Read. Thread-safe.
#pragma once

#include <ctime>
#include <memory>

#include "engine/base/file.h"

namespace hearth {

class GuardedMapping {
 public:
  // The first call installs a SIGBUS handler, which passes on faults outside these mappings.
  static Result<std::unique_ptr<const GuardedMapping>> Open(const Path& path);

  GuardedMapping(const GuardedMapping&) = delete;
  GuardedMapping& operator=(const GuardedMapping&) = delete;
  ~GuardedMapping();

  Bytes bytes() const { return bytes_; }
  Status Read(uint64_t offset, std::span<std::byte> copy) const;

  // Fails if a read has failed, or if the file was written to since it was opened.
  Status Check() const;

  // Takes `part` of bytes() out of this process's resident memory, until it is next read.
  void Release(Bytes part) const;

  // Has what is not yet cached read 2 MiB at a time, and mapped so where the file system can.
  void PreferHugePages() const;

  struct Guard;

 private:
  GuardedMapping(UniqueFd fd, const timespec& modified, Bytes bytes);

  const UniqueFd fd_;
  const timespec modified_;
  const Bytes bytes_;
  Guard& guard_;
};

}  // namespace hearth
