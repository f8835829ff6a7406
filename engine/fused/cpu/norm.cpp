#include "engine/fused/cpu/operators.h"

namespace hearth {

// A row that is wider than the weight is normalized in parts: a head at a time.
BuiltOperator BuildNorm(NodeReader& node) {
  HEARTH_ASSIGN(const Rows input, node.Input(0));
  HEARTH_ASSIGN(const Rows out, node.Output(0, input, input.width));
  HEARTH_ASSIGN(const auto weight, node.Floats(1));
  if (input.width % weight.size() != 0) return Misshapen("its weight does not tile a row");
  Normalization norm{.weight = weight.data(), .size = static_cast<int>(weight.size())};
  if (node.HasInput(2)) {
    HEARTH_ASSIGN(const auto bias, node.Floats(2));
    if (bias.size() != weight.size()) return Misshapen("its bias and weight differ in size");
    norm.bias = bias.data();
  }
  HEARTH_ASSIGN(norm.epsilon, node.Float("epsilon"));
  HEARTH_ASSIGN(norm.centered, node.Int("centered", 0, 1));
  return MakeOperator([=](const Step& step) {
    step.ForEachRow(out, [&](int row) {
      for (int at = 0; at < out.width; at += norm.size) {
        step.kernels->normalize(norm, step.Row(input, row) + at, step.Row(out, row) + at);
      }
    });
  });
}

}  // namespace hearth
