// Where tensors get their elements. It refuses to pass a limit, and reuses the blocks of freed
// tensors, since fresh pages cost more than most operators do.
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
  // Hears of memory before it is taken from the system, on the thread that asks for it.
  using GrowthListener = std::function<void(uint64_t bytes)>;

  explicit TensorMemory(uint64_t limit_bytes = PhysicalBytes(), GrowthListener listener = nullptr,
                        Buffer::Relief relief = nullptr);

  static uint64_t PhysicalBytes();

  // The elements are not initialized.
  Result<Tensor> Allocate(ElementType type, Shape shape) const;

  // Of the blocks in use, and of those that are kept for reuse.
  uint64_t held_bytes() const;
  uint64_t used_bytes() const;

  // For what is allocated beside tensors.
  const Buffer::Relief& relief() const;

  // For later allocations. The tensors that exist stay.
  void SetLimit(uint64_t limit_bytes) const;

  // Gives freed blocks back to the system, down to `spare_bytes`.
  void Trim(uint64_t spare_bytes) const;

 private:
  class Blocks;
  std::shared_ptr<Blocks> blocks_;
};

// Refuses a shape with a negative dimension, or past the limits of rank and size.
Status CheckShape(const Shape& shape);

}  // namespace hearth
