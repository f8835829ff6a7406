// Between floats and the integers that stand for them.
#include <algorithm>
#include <cmath>
#include <mutex>

#include "engine/base/memory.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

constexpr ElementType kFloat = ElementType::kFloat32;

// Repeats each element `block` times along `axis`, up to the size that `x` has there.
Result<Tensor> RepeatBlocks(const OpCall& call, const Tensor& factors, const Tensor& x, int axis,
                            int64_t block) {
  Shape shape = x.shape();
  HEARTH_REQUIRE(block > 0 && block <= INT32_MAX, "its block size is {}", block);
  shape[axis] = CeilDiv(shape[axis], block);
  HEARTH_ASSIGN(const Tensor shaped, Reshape(factors, shape));
  HEARTH_ASSIGN(const Tensor steps, Iota(call, x.dim(axis)));
  HEARTH_ASSIGN(const Tensor blocks, Divide(call, steps, Tensor::Of<int64_t>({}, {block})));
  return Gather(call, shaped, blocks, axis);
}

// Scales or zero points, shaped to broadcast against `x`.
Result<Tensor> Spread(const OpCall& call, const Tensor& factors, const Tensor& x) {
  if (!factors.present()) return Tensor::Of<float>({}, {0});
  if (factors.size() == 1) return factors.WithShape({});
  HEARTH_ASSIGN(const int axis, CheckAxis(call.node().Int("axis", 1), x.rank()));
  const int64_t block = call.node().Int("block_size", 0);
  return block == 0 ? AlongAxis(factors, x, axis) : RepeatBlocks(call, factors, x, axis, block);
}

// The kernels take bytes with one scale and zero point.
std::optional<Rounding> KernelRounding(const OpCall& call, ElementType type, const Tensor& scales,
                                       const Tensor& zeros) {
  const bool is_signed = type == ElementType::kInt8;
  if (call.dry() || (!is_signed && type != ElementType::kUint8) || scales.type() != kFloat ||
      scales.rank() > 0 || zeros.rank() > 0 || (zeros.type() != type && zeros.Number() != 0)) {
    return std::nullopt;
  }
  return Rounding{*scales.data<float>(), static_cast<int>(zeros.Int()), is_signed ? -128 : 0,
                  is_signed ? 127 : 255};
}

Result<Tensor> Dequantize(const OpCall& call, const Tensor& codes, const Tensor& zeros,
                          const Tensor& scales, ElementType type) {
  if (const auto rounding = KernelRounding(call, codes.type(), scales, zeros)) {
    HEARTH_ASSIGN(const Tensor y, call.New(kFloat, codes.shape()));
    call.ForRanges(y.size(), 1, [&](int64_t first, int64_t end) {
      call.kernels().networks.dequantize(codes.data<uint8_t>() + first, end - first, *rounding,
                                         y.data<float>() + first);
    });
    return Convert(call, y, type);
  }
  HEARTH_ASSIGN(const Tensor floats, Convert(call, codes, kFloat));
  HEARTH_ASSIGN(const Tensor centered, Subtract(call, floats, zeros));
  HEARTH_ASSIGN(const Tensor y, Multiply(call, centered, scales));
  return Convert(call, y, type);
}

Result<Tensor> Quantize(const OpCall& call, const Tensor& x, const Tensor& scales,
                        const Tensor& zeros, ElementType type, ElementType precision) {
  using enum ElementType;
  if (IsFloat(type) || BitsOf(type) > 16) {
    return Fail(ErrorCode::kUnsupported, "quantizing to {} is not implemented", Name(type));
  }
  if (const auto rounding = KernelRounding(call, type, scales, zeros);
      rounding && x.type() == kFloat && precision == kFloat) {
    HEARTH_ASSIGN(Tensor y, call.New(type, x.shape()));
    call.ForRanges(y.size(), 1, [&](int64_t first, int64_t end) {
      call.kernels().networks.quantize(x.data<float>() + first, end - first, *rounding,
                                       y.data<uint8_t>() + first);
    });
    return y;
  }
  const double levels = 1 << BitsOf(type);
  const double lowest = type == kInt4 || type == kInt8 || type == kInt16 ? -levels / 2 : 0;
  HEARTH_ASSIGN(const Tensor dividend, CastTo(call, x, precision));
  HEARTH_ASSIGN(const Tensor divisor, CastTo(call, scales, precision));
  HEARTH_ASSIGN(Tensor y, Divide(call, dividend.WithType(HeldAs(precision)), divisor));
  HEARTH_ASSIGN(y, CastTo(call, y, precision));
  HEARTH_ASSIGN(y, MapFloats(call, y, [](double value) { return std::nearbyint(value); }));
  HEARTH_ASSIGN(y, Add(call, y, zeros));
  HEARTH_ASSIGN(y, MapFloats(call, y, [=](double value) {
                  return std::clamp(value, lowest, lowest + levels - 1);
                }));
  return Convert(call, y, type);
}

Status QuantizeLinear(OpCall& call) {
  HEARTH_ASSIGN(const ElementType type,
                call.Type("output_dtype", call.has(2) ? call.in(2).type() : ElementType::kUint8));
  HEARTH_ASSIGN(const Tensor scales, Spread(call, call.in(1), call.in(0)));
  HEARTH_ASSIGN(const Tensor zeros, Spread(call, call.in(2), call.in(0)));
  HEARTH_ASSIGN(const ElementType precision, call.Type("precision", kFloat));
  return call.Give(Quantize(call, call.in(0), scales, zeros, type, precision));
}

Status DequantizeLinear(OpCall& call) {
  HEARTH_ASSIGN(const ElementType type, call.Type("output_dtype", call.in(1).type()));
  HEARTH_ASSIGN(const Tensor scales, Spread(call, call.in(1), call.in(0)));
  HEARTH_ASSIGN(const Tensor zeros, Spread(call, call.in(2), call.in(0)));
  return call.Give(Dequantize(call, call.in(0), zeros, scales, type));
}

// The uint8 codes that span a tensor's range and zero, with their scale and zero point.
Result<std::array<Tensor, 3>> QuantizeToRange(const OpCall& call, const Tensor& given) {
  HEARTH_ASSIGN(const Tensor x, Convert(call, given, kFloat));
  float lowest = 0, highest = 0;
  std::mutex mutex;
  call.ForRanges(call.dry() ? 0 : x.size(), 1, [&](int64_t first, int64_t end) {
    const auto range = call.kernels().networks.find_range(x.data<float>() + first, end - first);
    const std::lock_guard lock(mutex);
    lowest = std::min(lowest, range[0]);
    highest = std::max(highest, range[1]);
  });
  const float step = highest == lowest ? 1 : (highest - lowest) / 255;
  HEARTH_ASSIGN(const Tensor scale, Filled(call, kFloat, {}, step));
  HEARTH_ASSIGN(const Tensor zero,
                Filled(call, ElementType::kUint8, {}, std::nearbyint(-lowest / step)));
  HEARTH_ASSIGN(const Tensor codes, Quantize(call, x, scale, zero, ElementType::kUint8, kFloat));
  return std::array{codes, scale, zero};
}

Status DynamicQuantizeLinear(OpCall& call) {
  HEARTH_ASSIGN(const auto outputs, QuantizeToRange(call, call.in(0)));
  for (size_t index = 0; index < outputs.size(); ++index) {
    HEARTH_TRY(call.Give(outputs[index], index));
  }
  return {};
}

// The first `count` codes along the last axis, where bytes hold them from the low bits up.
Result<Tensor> Unpack(const OpCall& call, const Tensor& packed, int64_t count) {
  if (packed.type() != ElementType::kUint8) return packed;
  const int bits = static_cast<int>(call.node().Int("bits", 4)), per_byte = 8 / bits;
  HEARTH_REQUIRE(packed.rank() > 0, "its codes are a scalar");
  Shape shape = packed.shape();
  shape.back() *= per_byte;
  HEARTH_ASSIGN(const Tensor codes, call.New(packed.type(), shape));
  call.ForRanges(call.dry() ? 0 : packed.size(), per_byte, [&](int64_t first, int64_t end) {
    uint8_t* out = codes.data<uint8_t>() + first * per_byte;
    for (const uint8_t byte : std::span(packed.data<uint8_t>() + first, end - first)) {
      for (int shift = 0; shift < 8; shift += bits) *out++ = byte >> shift & ((1 << bits) - 1);
    }
  });
  return Narrow(call, codes, codes.rank() - 1, 0, count < 0 ? codes.dim(-1) : count);
}

// Of rows whose last axis is quantized in blocks. Without zero points, bytes count from the middle.
Result<Tensor> DequantizeRows(const OpCall& call, const Tensor& codes, const Tensor& scales,
                              Tensor zeros, int64_t block) {
  HEARTH_ASSIGN(const Tensor spread_scales,
                RepeatBlocks(call, scales, codes, codes.rank() - 1, block));
  if (zeros.present()) {
    HEARTH_ASSIGN(zeros, Unpack(call, zeros, CeilDiv(codes.dim(-1), block)));
    HEARTH_ASSIGN(zeros, RepeatBlocks(call, zeros, codes, codes.rank() - 1, block));
  } else {
    const int64_t middle =
        codes.type() == ElementType::kUint8 ? 1 << (call.node().Int("bits", 4) - 1) : 0;
    zeros = Tensor::Of<int64_t>({}, {middle});
  }
  return Dequantize(call, codes, zeros, spread_scales, scales.type());
}

// Only as a reference and for odd cases: the converter packs constant weights.
Status MatMulNBits(OpCall& call) {
  const int64_t rows = call.node().Int("N", 0), block = call.node().Int("block_size", 0);
  HEARTH_REQUIRE(block > 0, "its block size is {}", block);
  for (int64_t column = 0; column < call.in(4).size() && !call.dry(); ++column) {
    if (call.in(4).Int(column) == column / block) continue;
    return Fail(ErrorCode::kUnsupported, "g_idx with reordered columns is not implemented");
  }
  HEARTH_ASSIGN(const Tensor packed, Reshape(call.in(1), {rows, -1}));
  HEARTH_ASSIGN(const Tensor codes, Unpack(call, packed, call.node().Int("K", 0)));
  HEARTH_ASSIGN(const Tensor zeros, call.has(3) ? Reshape(call.in(3), {rows, -1}) : Tensor());
  HEARTH_ASSIGN(const Tensor weights, DequantizeRows(call, codes, call.in(2), zeros, block));
  HEARTH_ASSIGN(const Tensor y, MatMul(call, call.in(0), weights, /*transposed=*/true));
  return call.Give(AddBias(call, y, call.in(5)));
}

Status GatherBlockQuantized(OpCall& call) {
  const Tensor& table = call.in(0);
  HEARTH_ASSIGN(const int axis, CheckAxis(call.node().Int("quantize_axis", 1), table.rank()));
  if (axis == 0 || axis != table.rank() - 1) {
    return Fail(ErrorCode::kUnsupported, "only blocks along the last axis are implemented");
  }
  const auto rows = [&](size_t input) -> Result<Tensor> {
    if (!call.has(input)) return Tensor();
    HEARTH_ASSIGN(const Tensor shaped,
                  Reshape(call.in(input), Join(Dimensions(table.shape(), 0, axis), {-1})));
    return Gather(call, shaped, call.in(1), 0);
  };
  HEARTH_ASSIGN(const Tensor packed, rows(0));
  HEARTH_ASSIGN(const Tensor codes, Unpack(call, packed, -1));
  HEARTH_ASSIGN(const Tensor scales, rows(2));
  HEARTH_ASSIGN(const Tensor zeros, rows(3));
  return call.Give(DequantizeRows(call, codes, scales, zeros, call.node().Int("block_size", 128)));
}

constexpr OpSpec kQuantizeOps[] = {
    {"DequantizeLinear", 10, "Z F Z?", 1, "axis block_size output_dtype", DequantizeLinear},
    {"DynamicQuantizeLinear", 11, "F", 3, "", DynamicQuantizeLinear},
    {"QuantizeLinear", 10, "N A Z?", 1,
     "axis block_size output_dtype precision=0|1|10|11|16 saturate", QuantizeLinear},
    {"com.microsoft.GatherBlockQuantized", 1, "Z I F Z?", 1,
     "bits=2|4|8 block_size gather_axis=0 quantize_axis", GatherBlockQuantized},
    {"com.microsoft.MatMulNBits", 1, "F Z F A? I? F?", 1,
     "K! N! accuracy_level=0|1|2|3|4 bits=2|4|8 block_size! weight_prepacked=0", MatMulNBits},
};

}  // namespace

std::span<const OpSpec> QuantizeOps() { return kQuantizeOps; }

Result<Tensor> RoundToBytes(const OpCall& call, const Tensor& x) {
  HEARTH_ASSIGN(const auto quantized, QuantizeToRange(call, x));
  const auto& [codes, scale, zero] = quantized;
  return Dequantize(call, codes, zero, scale, kFloat);
}

}  // namespace hearth
