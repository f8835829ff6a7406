#include "engine/tensor/stored.h"

#include <cstring>

#include "engine/base/half.h"

namespace hearth {
namespace {

void Widen(Bytes bytes, const Tensor& out) {
  const auto half = [&](int64_t index) {
    uint16_t bits = 0;
    std::memcpy(&bits, &bytes[index * sizeof bits], sizeof bits);
    return bits;
  };
  const auto nibble = [&](int64_t index) {
    return static_cast<int>(bytes[index / 2]) >> (index % 2 * 4) & 15;
  };
  const auto fill = [&]<class T>(T* elements, auto read) {
    for (int64_t index = 0; index < out.size(); ++index) elements[index] = read(index);
  };
  switch (out.type()) {
    case ElementType::kFloat16:
      return fill(out.data<float>(), [&](int64_t i) { return HalfToFloat(half(i)); });
    case ElementType::kBfloat16:
      return fill(out.data<float>(), [&](int64_t i) { return BfloatToFloat(half(i)); });
    case ElementType::kUint4: return fill(out.data<uint8_t>(), nibble);
    case ElementType::kInt4:
      return fill(out.data<int8_t>(), [&](int64_t i) { return (nibble(i) ^ 8) - 8; });
    case ElementType::kBool:
      return fill(out.data<uint8_t>(), [&](int64_t i) { return bytes[i] != std::byte{0}; });
    default: std::memcpy(out.data(), bytes.data(), bytes.size());
  }
}

}  // namespace

Result<Tensor> FromStored(ElementType type, Shape shape, Bytes bytes, const TensorMemory& memory,
                          std::shared_ptr<const void> owner) {
  if (BitsOf(type) == 0) return Fail(ErrorCode::kUnsupported, "{} is not implemented", Name(type));
  HEARTH_TRY(CheckShape(shape));
  if (const uint64_t needed = *StorageBytes(type, shape); needed != bytes.size()) {
    return Fail(ErrorCode::kInvalidArgument, "{} {} takes {} bytes, not {}", Name(type),
                Describe(shape), needed, bytes.size());
  }
  if (owner && HeldAs(type) == type && type != ElementType::kBool &&
      reinterpret_cast<uintptr_t>(bytes.data()) % (BitsOf(type) / 8) == 0) {
    return Tensor(type, std::move(shape), bytes.data(), std::move(owner));
  }
  HEARTH_ASSIGN(Tensor tensor, memory.Allocate(type, std::move(shape)));
  if (tensor.size() > 0) Widen(bytes, tensor);
  return tensor;
}

std::string ToStored(const Tensor& tensor) {
  std::string bytes(*StorageBytes(tensor.type(), tensor.shape()), '\0');
  if (bytes.empty()) return bytes;
  if (HeldAs(tensor.type()) == tensor.type()) {
    std::memcpy(bytes.data(), tensor.data(), bytes.size());
  } else if (IsFloat(tensor.type())) {
    const auto narrow = tensor.type() == ElementType::kFloat16 ? FloatToHalf : FloatToBfloat;
    for (int64_t index = 0; index < tensor.size(); ++index) {
      const uint16_t bits = narrow(tensor.data<float>()[index]);
      std::memcpy(&bytes[index * sizeof bits], &bits, sizeof bits);
    }
  } else {
    for (int64_t index = 0; index < tensor.size(); ++index) {
      bytes[index / 2] |= static_cast<char>((tensor.data<uint8_t>()[index] & 15) << index % 2 * 4);
    }
  }
  return bytes;
}

}  // namespace hearth
