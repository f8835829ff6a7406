#include "engine/base/element_type.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <string_view>

namespace hearth {
namespace {

constexpr int64_t kMaxElements = int64_t{1} << 40;

struct TypeFacts {
  ElementType type;
  std::string_view name;
  int bits;
};

constexpr TypeFacts kTypes[] = {
    {ElementType::kFloat32, "float32", 32},   {ElementType::kUint8, "uint8", 8},
    {ElementType::kInt8, "int8", 8},          {ElementType::kUint16, "uint16", 16},
    {ElementType::kInt16, "int16", 16},       {ElementType::kInt32, "int32", 32},
    {ElementType::kInt64, "int64", 64},       {ElementType::kBool, "bool", 8},
    {ElementType::kFloat16, "float16", 16},   {ElementType::kFloat64, "float64", 64},
    {ElementType::kUint32, "uint32", 32},     {ElementType::kUint64, "uint64", 64},
    {ElementType::kBfloat16, "bfloat16", 16}, {ElementType::kUint4, "uint4", 4},
    {ElementType::kInt4, "int4", 4},
};

const TypeFacts* Find(ElementType type) {
  const auto* found = std::find_if(std::begin(kTypes), std::end(kTypes),
                                   [&](const TypeFacts& facts) { return facts.type == type; });
  return found == std::end(kTypes) ? nullptr : found;
}

}  // namespace

int BitsOf(ElementType type) {
  const TypeFacts* facts = Find(type);
  return facts != nullptr ? facts->bits : 0;
}

bool IsFloat(ElementType type) {
  return type == ElementType::kFloat32 || type == ElementType::kFloat16 ||
         type == ElementType::kBfloat16 || type == ElementType::kFloat64;
}

std::string Name(ElementType type) {
  const TypeFacts* facts = Find(type);
  return facts != nullptr ? std::string(facts->name)
                          : fmt::format("ONNX type {}", static_cast<int>(type));
}

std::string Describe(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::optional<int64_t> ElementCount(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || size > kMaxElements || __builtin_mul_overflow(count, size, &count) ||
        count > kMaxElements) {
      return std::nullopt;
    }
  }
  return count;
}

std::optional<uint64_t> StorageBytes(ElementType type, const Shape& shape) {
  const auto count = ElementCount(shape);
  if (!count || BitsOf(type) == 0) return std::nullopt;
  return (*count * BitsOf(type) + 7) / 8;
}

}  // namespace hearth
