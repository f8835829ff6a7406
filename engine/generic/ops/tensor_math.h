// The operations that larger operators are made of. Each checks its operands, and in a dry call
// returns a shape-only result.
#pragma once

#include "engine/generic/ops/strides.h"
#include "engine/kernels/kernel_set.h"

namespace hearth {

// ---- cast.cpp

// Unlike ONNX's Cast, does not round a value that becomes a half float, since that is held as
// float32.
Result<Tensor> Convert(const OpCall& call, const Tensor& x, ElementType type);
// As ONNX's Cast: reduces each element to what `type` can hold, even if it is held in a wider type.
Result<Tensor> CastTo(const OpCall& call, const Tensor& x, ElementType type);
Result<Tensor> Filled(const OpCall& call, ElementType type, Shape shape, double value);

// Arithmetic is written for float, double, int64_t and uint64_t. Returns which of these `type` is
// computed in.
ElementType WideType(ElementType type);

template <class Body>
auto VisitWide(ElementType type, const Body& body) {
  switch (WideType(type)) {
    case ElementType::kFloat32: return body(float{});
    case ElementType::kFloat64: return body(double{});
    case ElementType::kUint64: return body(uint64_t{});
    default: return body(int64_t{});
  }
}

template <class Body>
auto VisitFloat(ElementType type, const Body& body) {
  return type == ElementType::kFloat64 ? body(double{}) : body(float{});
}

// ---- unary.cpp

// The result may go to `into`, if that is present.
Result<Tensor> Activate(const OpCall& call, const Tensor& x, Activation function,
                        const Tensor& into = {});
Result<Tensor> MapFloats(const OpCall& call, const Tensor& x, FunctionRef<double(double)> function);

// ---- binary.cpp: these broadcast, and the result has the type of the first operand.

Result<Tensor> Add(const OpCall& call, const Tensor& a, const Tensor& b);
Result<Tensor> Subtract(const OpCall& call, const Tensor& a, const Tensor& b);
Result<Tensor> Multiply(const OpCall& call, const Tensor& a, const Tensor& b);
Result<Tensor> Divide(const OpCall& call, const Tensor& a, const Tensor& b);
Result<Tensor> Scale(const OpCall& call, const Tensor& x, float factor);
// Returns `x` itself if `bias` is not present.
Result<Tensor> AddBias(const OpCall& call, const Tensor& x, const Tensor& bias);
Result<Tensor> Select(const OpCall& call, const Tensor& condition, const Tensor& a,
                      const Tensor& b);

// ---- reshape.cpp and rearrange.cpp

// One dimension may be -1.
Result<Tensor> Reshape(const Tensor& x, const Shape& shape);
// Reshapes a vector with an element for each index of `axis`, so that it broadcasts against `x`.
Result<Tensor> AlongAxis(const Tensor& vector, const Tensor& x, int axis);
Result<Tensor> Transpose(const OpCall& call, const Tensor& x, const std::vector<int>& order);
Result<Tensor> SwapAxes(const OpCall& call, const Tensor& x, int a, int b);
Result<Tensor> Expand(const OpCall& call, const Tensor& x, const Shape& shape);
Result<Tensor> Narrow(const OpCall& call, const Tensor& x, int axis, int64_t first, int64_t count);
Result<Tensor> Concatenate(const OpCall& call, std::span<const Tensor> parts, int axis);

// ---- gather.cpp and generate.cpp

// 0, 1, 2, ...
Result<Tensor> Iota(const OpCall& call, int64_t count);
Result<Tensor> Gather(const OpCall& call, const Tensor& x, const Tensor& indices, int axis);

// ---- reduce.cpp and softmax.cpp

// The reduced axes stay, with a size of one.
Result<Tensor> SumOver(const OpCall& call, const Tensor& x, const std::vector<int>& axes);
Result<Tensor> MeanOver(const OpCall& call, const Tensor& x, const std::vector<int>& axes);
Result<Tensor> SoftmaxOfRows(const OpCall& call, const Tensor& x);

// ---- matmul.cpp

// As numpy.matmul. With `transposed`, the last two axes of `b` are swapped first.
Result<Tensor> MatMul(const OpCall& call, const Tensor& a, const Tensor& b,
                      bool transposed = false);
// Subtracts the zero point, if present, from 8-bit integers, and returns floats.
Result<Tensor> CenterBytes(const OpCall& call, const Tensor& x, const Tensor& zero);
// The exact int32 product of two results of CenterBytes.
Result<Tensor> MatMulOfBytes(const OpCall& call, const Tensor& a, const Tensor& b);

// ---- quantize.cpp

// The floats that DynamicQuantizeLinear's codes stand for.
Result<Tensor> RoundToBytes(const OpCall& call, const Tensor& x);

// ---- norm.cpp

// A layer norm if `centered`, else an RMS norm, of the axes from `axis` on. `bias` may be absent.
Result<Tensor> Normalize(const OpCall& call, const Tensor& x, int axis, const Tensor& weight,
                         const Tensor& bias, float epsilon, bool centered);

}  // namespace hearth
