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

// So that a refusal can name them.
constexpr std::pair<int, std::string_view> kOtherTypes[] = {
    {8, "string"},          {14, "complex64"},      {15, "complex128"},
    {17, "float8e4m3fn"},   {18, "float8e4m3fnuz"}, {19, "float8e5m2"},
    {20, "float8e5m2fnuz"}, {23, "float4e2m1"},     {24, "float8e8m0"},
    {25, "uint2"},          {26, "int2"},           {static_cast<int>(kSequenceType), "a sequence"},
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
  if (const TypeFacts* facts = Find(type)) return std::string(facts->name);
  for (const auto& [number, name] : kOtherTypes) {
    if (number == static_cast<int>(type)) return std::string(name);
  }
  return fmt::format("ONNX type {}", static_cast<int>(type));
}

std::string Describe(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::optional<int64_t> ElementCount(const Shape& shape) {
  // A zero does not excuse the other dimensions: strides multiply them.
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) ||
        count > kMaxElements) {
      return std::nullopt;
    }
  }
  return std::count(shape.begin(), shape.end(), 0) > 0 ? 0 : count;
}

std::optional<uint64_t> StorageBytes(ElementType type, const Shape& shape) {
  const auto count = ElementCount(shape);
  if (!count || BitsOf(type) == 0) return std::nullopt;
  return (*count * BitsOf(type) + 7) / 8;
}

}  // namespace hearth
