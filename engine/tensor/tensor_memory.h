// Allocates tensors' elements, up to a limit. Reuses the blocks of freed tensors, since fresh pages
// cost more than most operators do.
//
// Any thread may use it, and its tensors may outlive it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "engine/base/memory.h"
#include "engine/base/result.h"
#include "engine/tensor/tensor.h"

namespace hearth {

class TensorMemory {
 public:
  // Smaller tensors, such as shapes, come from the heap and are not counted.
  static constexpr size_t kCountedBytes = 4096;

  // Called before memory is taken from the system, on the allocating thread.
  using GrowthListener = std::function<void(uint64_t bytes)>;

  explicit TensorMemory(uint64_t limit_bytes = PhysicalBytes(), GrowthListener listener = nullptr,
                        Buffer::Relief relief = nullptr);

  static uint64_t PhysicalBytes();

  // The elements are not initialized.
  Result<Tensor> Allocate(ElementType type, Shape shape) const;

  // held_bytes counts the blocks in use and those kept for reuse; used_bytes only the former.
  uint64_t held_bytes() const;
  uint64_t used_bytes() const;

  // For buffers that are allocated outside this object.
  const Buffer::Relief& relief() const;

  // Applies to later allocations. Existing tensors are unaffected.
  void SetLimit(uint64_t limit_bytes) const;

  // Returns freed blocks to the system, until at most `spare_bytes` of them are kept.
  void Trim(uint64_t spare_bytes) const;

 private:
  class Blocks;
  std::shared_ptr<Blocks> blocks_;
};

// Refuses a shape with a negative dimension, or past the limits of rank and size.
Status CheckShape(const Shape& shape);

}  // namespace hearth
