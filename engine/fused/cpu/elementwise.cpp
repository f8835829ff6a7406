// Arithmetic and activations.
#include <cmath>
#include <functional>
#include <utility>

#include "engine/fused/cpu/operators.h"

namespace hearth {
namespace {

template <class Combine>
void CombineRow(const plan::Binary& op, const float* x, std::span<const float> second, float* y,
                Combine combine) {
  const int width = op.out.width, size = static_cast<int>(second.size());
  // How many columns one element of the second operand stands for.
  const int run = size == 1 ? width : op.spread;
  for (int at = 0; run > 1 && at < width; at += run) {
    std::transform(x + at, x + at + run, y + at,
                   [&, b = second[at / run % size]](float a) { return combine(a, b); });
  }
  for (int at = 0; run == 1 && at < width; at += size)
    std::transform(x + at, x + at + size, second.begin(), y + at, combine);
}

template <class Combine>
CpuOperator LowerBinary(const plan::Binary& op, Combine combine) {
  return MakeOperator([=](const Step& step) {
    step.ForEachRow(op.out, [&](int row) {
      const std::span<const float> second =
          op.right ? std::span(step.Row(*op.right, row), op.right->width) : op.constant;
      CombineRow(op, step.Row(op.left, row), second, step.Row(op.out, row), combine);
    });
  });
}

}  // namespace

CpuOperator Lower(const plan::Binary& op) {
  using enum plan::Binary::Kind;
  switch (op.kind) {
    case kAdd: return LowerBinary(op, std::plus<>());
    case kSub: return LowerBinary(op, std::minus<>());
    case kMul: return LowerBinary(op, std::multiplies<>());
    case kDiv: return LowerBinary(op, std::divides<>());
    case kMax:
      return LowerBinary(op, [](float a, float b) { return a < b || std::isnan(b) ? b : a; });
    case kMin:
      return LowerBinary(op, [](float a, float b) { return b < a || std::isnan(b) ? b : a; });
    case kLess: return LowerBinary(op, [](float a, float b) { return a < b ? 1.0f : 0.0f; });
    case kEqual: return LowerBinary(op, [](float a, float b) { return a == b ? 1.0f : 0.0f; });
    case kKeep: break;
  }
  return LowerBinary(op, [](float condition, float x) { return condition != 0 ? x : 0.0f; });
}

CpuOperator Lower(const plan::Activate& op) {
  return MakeOperator([op](const Step& step) {
    step.ForEachRow(op.out, [&](int row) {
      step.kernels->activate(op.function, step.Row(op.input, row),
                             op.factor ? step.Row(*op.factor, row) : nullptr, op.out.width,
                             step.Row(op.out, row));
    });
  });
}

}  // namespace hearth
