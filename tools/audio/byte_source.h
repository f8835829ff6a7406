// A file or a pipe, read from start to end.
#pragma once

#include <optional>
#include <string>

#include "engine/base/file.h"

namespace hearth {

class ByteSource {
 public:
  // Once `stop` is readable, the input ends after the bytes that are already waiting.
  explicit ByteSource(int fd, int stop = -1) : fd_(fd), stop_(stop) {}

  // Blocks for `count` bytes. Returns fewer only at the end.
  Result<std::string> Read(size_t count);

  // Copies `head` and then the rest to a temporary file, for a decoder that must seek.
  Result<UniqueFd> Spool(std::string head);

 private:
  int fd_;
  int stop_;
  std::optional<size_t> left_;  // Known once it has been stopped.
};

// Writes all of `bytes`, even if a signal interrupts a write.
bool WriteAll(int fd, Bytes bytes);

}  // namespace hearth
