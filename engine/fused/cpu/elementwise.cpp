// Arithmetic and activations.
#include <cmath>
#include <functional>
#include <utility>

#include "engine/fused/cpu/operators.h"

namespace hearth {
namespace {

// The second operand is rows or a constant. If it is narrower, it repeats along each row. With
// `spread`, each element of its rows first stands for that many in a row, as one does for a head.
template <class Combine>
BuiltOperator BuildBinary(NodeReader& node, Combine combine) {
  HEARTH_ASSIGN(const Rows left, node.Input(0));
  HEARTH_ASSIGN(const Rows out, node.Output(0, left, left.width));
  const auto apply = [=](const float* a, const float* b, size_t count, float* y) {
    for (size_t i = 0; i < count; ++i) y[i] = combine(a[i], b[i]);
  };
  if (!node.IsConstant(1)) {
    HEARTH_ASSIGN(const Rows right, node.Input(1));
    HEARTH_ASSIGN(const int spread, node.OptionalInt("spread", 1, left.width / right.width));
    if (right.set != left.set || left.width % (right.width * spread) != 0)
      return Misshapen("its inputs differ in shape");
    if (spread > 1) {
      return MakeOperator([=](const Step& step) {
        step.ForEachRow(out, [&](int row) {
          for (int at = 0; at < out.width; at += spread) {
            const float* x = step.Row(left, row) + at;
            const float b = step.Row(right, row)[at / spread % right.width];
            std::transform(x, x + spread, step.Row(out, row) + at,
                           [&](float a) { return combine(a, b); });
          }
        });
      });
    }
    return MakeOperator([=](const Step& step) {
      step.ForEachRow(out, [&](int row) {
        for (int at = 0; at < out.width; at += right.width) {
          apply(step.Row(left, row) + at, step.Row(right, row), right.width,
                step.Row(out, row) + at);
        }
      });
    });
  }
  HEARTH_ASSIGN(const auto constant, node.Floats(1));
  if (out.width % constant.size() != 0) return Misshapen("its constant does not tile a row");
  return MakeOperator([=](const Step& step) {
    step.ForEachRow(out, [&](int row) {
      const float* x = step.Row(left, row);
      float* y = step.Row(out, row);
      if (constant.size() == 1) {
        std::transform(x, x + out.width, y,
                       [&, b = constant[0]](float a) { return combine(a, b); });
        return;
      }
      for (int at = 0; at < out.width; at += static_cast<int>(constant.size())) {
        apply(x + at, constant.data(), constant.size(), y + at);
      }
    });
  });
}

}  // namespace

BuiltOperator BuildAdd(NodeReader& node) { return BuildBinary(node, std::plus<>()); }
BuiltOperator BuildSub(NodeReader& node) { return BuildBinary(node, std::minus<>()); }
BuiltOperator BuildMul(NodeReader& node) { return BuildBinary(node, std::multiplies<>()); }
BuiltOperator BuildDiv(NodeReader& node) { return BuildBinary(node, std::divides<>()); }

// Max and Min pass a NaN on.
BuiltOperator BuildMax(NodeReader& node) {
  return BuildBinary(node, [](float a, float b) { return a < b || std::isnan(b) ? b : a; });
}
BuiltOperator BuildMin(NodeReader& node) {
  return BuildBinary(node, [](float a, float b) { return b < a || std::isnan(b) ? b : a; });
}

// Rows hold true and false as 1 and 0.
BuiltOperator BuildLess(NodeReader& node) {
  return BuildBinary(node, [](float a, float b) { return a < b ? 1.0f : 0.0f; });
}
BuiltOperator BuildEqual(NodeReader& node) {
  return BuildBinary(node, [](float a, float b) { return a == b ? 1.0f : 0.0f; });
}
BuiltOperator BuildKeep(NodeReader& node) {
  return BuildBinary(node, [](float condition, float x) { return condition != 0 ? x : 0.0f; });
}

BuiltOperator BuildActivation(NodeReader& node) {
  HEARTH_ASSIGN(const Rows input, node.Input(0));
  HEARTH_ASSIGN(const Rows out, node.Output(0, input, input.width));
  HEARTH_ASSIGN(const Activation function, node.Text("function").and_then(ParseActivation));
  std::optional<Rows> factor;
  if (node.HasInput(1)) {
    HEARTH_ASSIGN(factor, node.Input(1));
    if (!factor->SameShape(input)) return Misshapen("its inputs differ in shape");
  }
  return MakeOperator([=](const Step& step) {
    step.ForEachRow(out, [&](int row) {
      step.kernels->activate(function, step.Row(input, row),
                             factor ? step.Row(*factor, row) : nullptr, out.width,
                             step.Row(out, row));
    });
  });
}

}  // namespace hearth
