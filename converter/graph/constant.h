// A tensor of the source model. Its bytes stay where they were found, usually in a mapped file.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/element_type.h"
#include "engine/base/file.h"
#include "engine/tensor/tensor_memory.h"

namespace hearth {

struct Constant {
  std::string name;
  ElementType type = ElementType::kFloat32;
  Shape shape;
  Bytes bytes;                        // Exactly StorageBytes(type, shape).
  std::shared_ptr<const void> owner;  // Keeps `bytes` alive.
  bool transposed = false;            // A float matrix that is stored in column-major order.
  // Set if the bytes are missing, and says why. The constant then reads as zeros.
  std::optional<Error> load_error;

  template <class T>
  static Constant Of(ElementType type, Shape shape, std::vector<T> elements) {
    auto owned = std::make_shared<const std::vector<T>>(std::move(elements));
    return {"", type, std::move(shape), std::as_bytes(std::span(*owned)), owned};
  }

  static Constant Of(std::string name, const Tensor& tensor);

  int64_t size() const { return *ElementCount(shape); }

  // For a matrix only. Copies nothing.
  Constant Transpose() const;

  // Converts the elements to the in-memory type of `other` (see HeldAs), unless they have it
  // already.
  Result<Constant> HeldLike(ElementType other) const;

  // Shares the bytes where possible. The tensor is shape-only if the bytes are missing.
  Result<Tensor> ToTensor(const TensorMemory& memory) const;

  // ReadStored and StoredInt index elements in storage order, ignoring `transposed`.
  void ReadStored(int64_t first, int64_t count, float* out) const;
  int64_t StoredInt(int64_t index) const;

  // For a matrix only: writes `count` whole rows to `out`.
  void ReadRows(int64_t first, int64_t count, float* out) const;

  std::vector<float> Floats() const;
  std::vector<int64_t> Ints() const;
};

}  // namespace hearth
