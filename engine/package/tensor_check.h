// Compares one tensor of a mapped package with its checksum, before the tensor is first used.
#pragma once

#include <atomic>
#include <cstdint>

#include "engine/base/file.h"
#include "engine/package/content_hasher.h"

namespace hearth {

class TensorCheck {
 public:
  // A mismatch sets `damaged`, which the tensors of a package share.
  TensorCheck(Bytes bytes, uint64_t checksum, std::atomic<bool>& damaged)
      : bytes_(bytes), checksum_(checksum), damaged_(damaged) {}

  // Reads the tensor, unless that was done since the last Reset.
  void Run() const {
    if (done_ || damaged_) return;
    if (Checksum(bytes_) != checksum_) damaged_ = true;
    done_ = true;
  }

  void Reset() const { done_ = false; }

 private:
  const Bytes bytes_;
  const uint64_t checksum_;
  std::atomic<bool>& damaged_;
  mutable std::atomic<bool> done_ = false;
};

}  // namespace hearth
