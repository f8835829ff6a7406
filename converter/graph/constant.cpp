#include "converter/graph/constant.h"

#include <algorithm>
#include <cstring>

#include "engine/base/half.h"
#include "engine/tensor/stored.h"

namespace hearth {
namespace {

// Files promise no alignment.
template <class T>
T At(Bytes bytes, int64_t index) {
  T element;
  std::memcpy(&element, bytes.data() + index * sizeof(T), sizeof(T));
  return element;
}

}  // namespace

Constant Constant::Of(std::string name, const Tensor& tensor) {
  return {std::move(name),
          HeldAs(tensor.type()),
          tensor.shape(),
          {tensor.data(), tensor.bytes()},
          std::make_shared<const Tensor>(tensor)};
}

Result<Constant> Constant::HeldLike(ElementType other) const {
  if (HeldAs(type) == HeldAs(other)) return *this;
  const TensorMemory memory;
  HEARTH_ASSIGN(const Tensor from, ToTensor(memory));
  HEARTH_ASSIGN(const Tensor to, memory.Allocate(other, shape));
  VisitHeld(other, [&]<class T>(T) {
    for (int64_t i = 0; i < to.size(); ++i) to.data<T>()[i] = ConvertElement<T>(from.Number(i));
  });
  return Of(name, to);
}

Result<Tensor> Constant::ToTensor(const TensorMemory& memory) const {
  if (load_error) return Tensor::ShapeOnly(type, shape);
  if (!transposed) return FromStored(type, shape, bytes, memory, owner);
  HEARTH_ASSIGN(Tensor tensor, memory.Allocate(type, shape));
  ReadRows(0, shape[0], tensor.data<float>());
  return tensor;
}

Constant Constant::Transpose() const {
  Constant result = *this;
  result.shape = {shape[1], shape[0]};
  result.transposed = !transposed;
  return result;
}

int64_t Constant::StoredInt(int64_t index) const {
  if (load_error) return 0;
  const auto nibble = [&] { return At<uint8_t>(bytes, index / 2) >> (index % 2 * 4) & 15; };
  switch (type) {
    case ElementType::kUint4: return nibble();
    case ElementType::kInt4: return (nibble() ^ 8) - 8;
    case ElementType::kBool:
    case ElementType::kUint8: return At<uint8_t>(bytes, index);
    case ElementType::kInt8: return At<int8_t>(bytes, index);
    case ElementType::kUint16: return At<uint16_t>(bytes, index);
    case ElementType::kInt16: return At<int16_t>(bytes, index);
    case ElementType::kUint32: return At<uint32_t>(bytes, index);
    case ElementType::kInt32: return At<int32_t>(bytes, index);
    case ElementType::kUint64:
    case ElementType::kInt64: return At<int64_t>(bytes, index);
    default: return 0;
  }
}

void Constant::ReadStored(int64_t first, int64_t count, float* out) const {
  const auto fill = [&](auto read) {
    for (int64_t i = 0; i < count; ++i) out[i] = static_cast<float>(read(first + i));
  };
  if (load_error) return fill([](int64_t /*index*/) { return 0; });
  switch (type) {
    case ElementType::kFloat32: return fill([&](int64_t i) { return At<float>(bytes, i); });
    case ElementType::kFloat64: return fill([&](int64_t i) { return At<double>(bytes, i); });
    case ElementType::kFloat16:
      return fill([&](int64_t i) { return HalfToFloat(At<Half>(bytes, i)); });
    case ElementType::kBfloat16:
      return fill([&](int64_t i) { return BfloatToFloat(At<uint16_t>(bytes, i)); });
    default: return fill([&](int64_t i) { return StoredInt(i); });
  }
}

void Constant::ReadRows(int64_t first, int64_t count, float* out) const {
  const int64_t columns = shape[1];
  if (!transposed) return ReadStored(first * columns, count * columns, out);
  // In tiles of a cache line's width on both sides.
  constexpr int64_t kTile = 16;
  float tile[kTile][kTile];
  for (int64_t column = 0; column < columns; column += kTile) {
    const int64_t width = std::min(kTile, columns - column);
    for (int64_t row = 0; row < count; row += kTile) {
      const int64_t height = std::min(kTile, count - row);
      for (int64_t c = 0; c < width; ++c) {
        ReadStored((column + c) * shape[0] + first + row, height, tile[c]);
      }
      for (int64_t r = 0; r < height; ++r) {
        for (int64_t c = 0; c < width; ++c) out[(row + r) * columns + column + c] = tile[c][r];
      }
    }
  }
}

std::vector<float> Constant::Floats() const {
  std::vector<float> floats(size());
  if (transposed) {
    ReadRows(0, shape[0], floats.data());
  } else {
    ReadStored(0, size(), floats.data());
  }
  return floats;
}

std::vector<int64_t> Constant::Ints() const {
  std::vector<int64_t> ints(size());
  for (int64_t i = 0; i < size(); ++i) {
    ints[i] = StoredInt(transposed ? i % shape[1] * shape[0] + i / shape[1] : i);
  }
  return ints;
}

}  // namespace hearth
