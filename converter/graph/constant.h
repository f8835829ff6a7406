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
  bool transposed = false;            // A float matrix whose bytes run down its columns.
  std::optional<Error> absence;       // Why it has no bytes, if so. It then reads as zeros.

  template <class T>
  static Constant Of(ElementType type, Shape shape, std::vector<T> elements) {
    auto owned = std::make_shared<const std::vector<T>>(std::move(elements));
    return {"", type, std::move(shape), std::as_bytes(std::span(*owned)), owned};
  }

  static Constant Of(std::string name, const Tensor& tensor);

  int64_t size() const { return *ElementCount(shape); }

  // Of a matrix. Copies nothing.
  Constant Transpose() const;

  // Converted, unless a tensor holds it as it would hold `other`.
  Result<Constant> HeldLike(ElementType other) const;

  // Shares the bytes where it can. Hollow if it is absent.
  Result<Tensor> ToTensor(const TensorMemory& memory) const;

  // These two count elements in the order of `bytes`, whether or not it is transposed.
  void ReadStored(int64_t first, int64_t count, float* out) const;
  int64_t StoredInt(int64_t index) const;

  // Of a matrix: writes `count` whole rows.
  void ReadRows(int64_t first, int64_t count, float* out) const;

  std::vector<float> Floats() const;
  std::vector<int64_t> Ints() const;
};

}  // namespace hearth
