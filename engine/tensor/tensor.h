// A value of the generic path: a type, a shape and row-major elements.
//
//   const Tensor sizes = Tensor::Of<int64_t>({2}, {3, 4});
//   const Tensor x = Tensor::ShapeOnly(ElementType::kFloat32, sizes.Ints());
//
// Copies share the elements, which only the operator that created them may write. A shape-only
// tensor has no elements. Operators return shape-only results for it, so running a graph on
// shape-only inputs infers its shapes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "engine/base/element_type.h"

namespace hearth {

struct TensorSequence;
struct Weights;

// Twice the highest rank in any real export.
inline constexpr size_t kMaxRank = 16;

// The type in which elements are held in memory. Half floats are held, and so computed, as float32.
// 4-bit integers are held as bytes.
ElementType HeldAs(ElementType type);

// Calls `body` with a zero of the C++ type that holds `type`'s elements. A bool is a byte, 0 or 1.
template <class Body>
auto VisitHeld(ElementType type, const Body& body) {
  switch (HeldAs(type)) {
    case ElementType::kFloat32: return body(float{});
    case ElementType::kFloat64: return body(double{});
    case ElementType::kInt8: return body(int8_t{});
    case ElementType::kInt16: return body(int16_t{});
    case ElementType::kInt32: return body(int32_t{});
    case ElementType::kInt64: return body(int64_t{});
    case ElementType::kUint16: return body(uint16_t{});
    case ElementType::kUint32: return body(uint32_t{});
    case ElementType::kUint64: return body(uint64_t{});
    default: return body(uint8_t{});
  }
}

class Tensor {
 public:
  // An omitted operand.
  Tensor() = default;

  // `shape` must have an ElementCount. `data` is aligned, and lasts as long as `owner`.
  Tensor(ElementType type, Shape shape, const void* data, std::shared_ptr<const void> owner);

  // As the constructor, for new memory that nothing but `owner` keeps.
  static Tensor Fresh(ElementType type, Shape shape, void* data, std::shared_ptr<const void> owner);

  static Tensor ShapeOnly(ElementType type, Shape shape) {
    return {type, std::move(shape), {}, {}};
  }

  // A matrix in one of the kernels' layouts, which only Hearth's own operators take.
  static Tensor Packed(Shape shape, std::shared_ptr<const Weights> weights);

  // A sequence of tensors, which only the operators that ask for one take. It has no elements.
  static Tensor Sequence(std::shared_ptr<const TensorSequence> sequence) {
    return {kSequenceType, {0}, nullptr, std::move(sequence)};
  }

  // For float and int64_t.
  template <class T>
  static Tensor Of(Shape shape, std::vector<T> elements);

  bool present() const { return type_ != ElementType::kUndefined; }
  bool shape_only() const { return present() && data_ == nullptr && size_ > 0 && !packed_; }
  // Whether its memory is fresh and no other tensor shares it, so that it may be overwritten.
  bool is_spare() const { return fresh_ && owner_.use_count() == 1; }
  const Weights* weights() const;
  const TensorSequence* sequence() const;

  ElementType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  // A negative axis counts from the end.
  int64_t dim(int axis) const { return shape_[axis < 0 ? axis + rank() : axis]; }
  int64_t size() const { return size_; }
  size_t element_bytes() const { return BitsOf(HeldAs(type_)) / 8; }
  size_t bytes() const { return size_ * element_bytes(); }

  // Null if the tensor is shape-only or empty.
  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }

  // The same elements with another shape of the same size, or another type with the same HeldAs.
  Tensor WithShape(Shape shape) const;
  Tensor WithType(ElementType type) const;

  // Read elements of any type. Meant for small operands.
  double Number(int64_t index = 0) const;
  int64_t Int(int64_t index = 0) const;
  std::vector<int64_t> Ints() const;

 private:
  ElementType type_ = ElementType::kUndefined;
  bool packed_ = false;
  bool fresh_ = false;
  Shape shape_;
  int64_t size_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

// "float32 [2, 3]"
std::string Describe(const Tensor& tensor);

// As a cast, but defined for every value: floats beyond 64 bits saturate, and NaN gives 0.
template <class To, class From>
To ConvertElement(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    if (value >= From{0x1p63}) {
      if (!std::is_same_v<To, uint64_t>) return static_cast<To>(INT64_MAX);
      return static_cast<To>(value < From{0x1p64} ? static_cast<uint64_t>(value) : UINT64_MAX);
    }
    if (value > From{-0x1p63}) return static_cast<To>(static_cast<int64_t>(value));
    return static_cast<To>(value < 0 ? INT64_MIN : 0);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace hearth
