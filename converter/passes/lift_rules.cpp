#include "converter/passes/lift_rules.h"

#include "engine/ops/operators.h"

namespace hearth {

ValueId IntegerInputBehind(const Rewriter& rewriter, ValueId id) {
  while (const Node* node = rewriter.Producer(id)) {
    if (node->op != "Cast" && node->op != "Reshape") return kNone;
    id = node->Input(0);
  }
  if (id == kNone || !rewriter.value(id).is_input) return kNone;
  const ElementType type = rewriter.value(id).type;
  return type == ElementType::kInt64 || type == ElementType::kInt32 ? id : kNone;
}

Result<ValueId> VectorAt(const Rewriter& rewriter, size_t input, int size) {
  HEARTH_ASSIGN(const Constant vector, rewriter.ConstantAt(input));
  if (vector.size() == size && (vector.shape.empty() || vector.shape.back() == size)) {
    return rewriter.node().inputs[input];
  }
  return Fail(ErrorCode::kUnsupported, "{} has the shape {}, not [{}]", vector.name,
              Describe(vector.shape), size);
}

Result<ValueId> AddBias(Rewriter& rewriter, ValueId x, size_t input) {
  if (rewriter.node().Input(input) == kNone) return x;
  const RowShape rows = *rewriter.value(x).rows;
  HEARTH_ASSIGN(const ValueId bias, VectorAt(rewriter, input, rows.last));
  return rewriter.Emit(op::kAdd, {x, bias}, rows);
}

ValueId EmitColumns(Rewriter& rewriter, ValueId x, int first, int count) {
  return rewriter.Emit(op::kColumns, {x}, rewriter.value(x).rows->WithWidth(count),
                       {{"first", IntAttribute(first)}, {"count", IntAttribute(count)}});
}

ValueId EmitNorm(Rewriter& rewriter, ValueId x, ValueId weight, ValueId bias, float epsilon,
                 bool centered) {
  return rewriter.Emit(
      op::kNorm, {x, weight, bias}, rewriter.value(x).rows,
      {{"epsilon", FloatAttribute(epsilon)}, {"centered", IntAttribute(centered ? 1 : 0)}});
}

Status RefuseInputs(const Rewriter& rewriter, size_t first, size_t end) {
  for (size_t index = first; index < std::min(end, rewriter.node().inputs.size()); ++index) {
    const ValueId id = rewriter.node().inputs[index];
    if (id == kNone) continue;
    return Fail(ErrorCode::kUnsupported, "its input {} ({}) is not implemented", index,
                rewriter.value(id).name);
  }
  return {};
}

}  // namespace hearth
