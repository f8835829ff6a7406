// Disk space that is held back in a file, since sqlite needs room for its log even to delete.
#pragma once

#include <cstdint>
#include <utility>

#include "engine/base/file.h"

namespace hearth {

class DeletionReserve {
 public:
  // It is as large as it was before, but holds nothing until Hold is called.
  explicit DeletionReserve(Path file) : file_(std::move(file)) {}

  // What Hold would still have to take from the disk.
  uint64_t Missing(uint64_t bytes) const;
  // Takes the space, and grows to `bytes` if it is smaller.
  Status Hold(uint64_t bytes) const;
  // Gives the space back, and remembers its size.
  void Release() const;

 private:
  Path file_;
};

}  // namespace hearth
