// A file that reserves disk space, because sqlite needs room for its log even to delete rows.
#pragma once

#include <cstdint>
#include <utility>

#include "engine/base/file.h"

namespace hearth {

class DeletionReserve {
 public:
  // The reserve keeps the size that `file` already has. No space is allocated until Hold is called.
  explicit DeletionReserve(Path file) : file_(std::move(file)) {}

  // Returns how many bytes Hold would still have to allocate.
  uint64_t Missing(uint64_t bytes) const;
  // Allocates the reserve's disk space, first growing the reserve to `bytes` if it is smaller.
  Status Hold(uint64_t bytes) const;
  // Frees the disk space. The file becomes sparse, and so still records the reserve's size.
  void Release() const;

 private:
  Path file_;
};

}  // namespace hearth
