// The types and shapes of tensors.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace hearth {

// The numbers are ONNX's. A variable may hold a number that is not listed here.
enum class ElementType : int32_t {
  kUndefined = 0,
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
  kUint4 = 21,
  kInt4 = 22,
};

// Not one of ONNX's, and never stored: the type of a Tensor that stands for a sequence of tensors.
inline constexpr auto kSequenceType = static_cast<ElementType>(-1);

using Shape = std::vector<int64_t>;

// 0 for a type that Hearth does not know.
int BitsOf(ElementType type);
bool IsFloat(ElementType type);
std::string Name(ElementType type);

// "[2, 3]"
std::string Describe(const Shape& shape);

// Returns nullopt if a dimension is negative or the count is too large for any real tensor.
std::optional<int64_t> ElementCount(const Shape& shape);

// Returns nullopt where ElementCount does, and for an unknown type.
std::optional<uint64_t> StorageBytes(ElementType type, const Shape& shape);

}  // namespace hearth
