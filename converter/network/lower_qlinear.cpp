#include <numeric>

#include "converter/network/graph_editor.h"
#include "converter/network/network.h"
#include "engine/generic/ops/qlinear.h"

namespace hearth {
namespace {

class QLinearLowering {
 public:
  QLinearLowering(Graph& graph, const OperatorSet& operators)
      : graph_(graph), editor_(graph), operators_(operators) {}

  Status Run() {
    return editor_.Run([this](const Node& node) {
      const bool is_dynamic = node.op == "com.microsoft.DynamicQuantizeMatMul";
      const bool is_product = is_dynamic || node.op == "com.microsoft.MatMulIntegerToFloat";
      const std::optional<QLinearForm> form = QLinearFormOf(node);
      // A node that is wrong stays, to be refused by name.
      if ((!form && !is_product) || !operators_.Check(node)) return false;
      node_ = &node;
      return form ? Lower(*form) : LowerProduct(is_dynamic);
    });
  }

 private:
  ValueId Emit(std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {}) {
    return editor_.Define(graph_.Add({}), *node_, op, std::move(inputs), std::move(attributes));
  }

  ValueId ToFloats(ValueId integers) {
    return Emit("Cast", {integers},
                {{"to", IntAttribute(static_cast<int>(ElementType::kFloat32))}});
  }

  bool IsFloatVector(ValueId id) const {
    return editor_.ConstantOf(id) != nullptr && editor_.RankOf(id) <= 1 &&
           editor_.value(id).type == ElementType::kFloat32;
  }

  // A node that the engine's own operator must run, since its types or ranks are not known yet.
  bool MustStay(const QLinearForm& form, int rank) const {
    const ValueId scale = node_->Input(form.output_scale);
    if (scale != kNone && (!IsFloatVector(scale) || editor_.ConstantOf(scale)->size() != 1 ||
                           node_->Input(form.output_scale + 1) == kNone)) {
      return true;
    }
    return (form.channels_last && rank < 3) ||
           std::ranges::any_of(form.operands, [&](const QLinearForm::Operand& operand) {
             return operand.is_quantized && !IsFloatVector(node_->Input(operand.input + 1));
           });
  }

  bool Lower(const QLinearForm& form) {
    const Node& node = *node_;
    const int rank = form.floats.op == "Conv" ? editor_.RankOf(node.inputs[3])
                     : node.Has("kernel_shape")
                         ? static_cast<int>(node.Ints("kernel_shape").size()) + 2
                         : 0;
    if (MustStay(form, rank)) return false;
    Node floats{form.floats, node.source_op, node.origin};
    floats.name = node.name;
    for (const auto& [input, is_quantized, axis] : form.operands) {
      floats.inputs.push_back(
          is_quantized ? Emit("DequantizeLinear",
                              {node.inputs[input], node.inputs[input + 1], node.Input(input + 2)},
                              {{"axis", IntAttribute(axis)}})
                       : node.inputs[input]);
    }
    if (form.bias && node.Input(*form.bias) != kNone) {
      const ValueId scale = Emit("Mul", {node.inputs[1], node.inputs[4]});
      const ValueId bias = Emit("Mul", {ToFloats(node.inputs[*form.bias]), scale});
      floats.inputs.push_back(Emit("Mul", {bias, editor_.AddFloats({form.bias_factor})}));
    }
    const auto transpose = [&](ValueId x, int first_moved, ValueId y) {
      Shape order(rank);
      std::iota(order.begin(), order.end(), 0);
      std::rotate(order.begin() + 1, order.begin() + first_moved, order.end());
      return editor_.Define(y, node, "Transpose", {x}, {{"perm", order}});
    };
    if (form.channels_last)
      floats.inputs[0] = transpose(floats.inputs[0], rank - 1, graph_.Add({}));
    const ValueId scale = node.Input(form.output_scale);
    const ValueId y = scale == kNone ? node.outputs[0] : graph_.Add({});
    const ValueId first = form.channels_last ? graph_.Add({}) : y;
    floats.outputs = {first};
    editor_.Add(std::move(floats));
    if (form.channels_last) transpose(first, 2, y);
    if (scale != kNone)
      editor_.Define(node.outputs[0], node, "QuantizeLinear",
                     {y, scale, node.inputs[form.output_scale + 1]});
    return true;
  }

  bool LowerProduct(bool is_dynamic) {
    const Node& node = *node_;
    const ValueId b_scale = node.inputs[is_dynamic ? 2 : 3],
                  b_zero = node.Input(is_dynamic ? 3 : 5);
    const ValueId bias = node.Input(is_dynamic ? 4 : 6);
    if (!IsFloatVector(b_scale)) return false;
    std::vector<ValueId> a = {node.inputs[0], node.inputs[2], node.Input(4)};
    if (is_dynamic) {
      a = {graph_.Add({}), graph_.Add({}), graph_.Add({})};
      editor_.Add({{node.name, "DynamicQuantizeLinear", {node.inputs[0]}, a, {}, kNewestOpset},
                   node.source_op,
                   node.origin});
    }
    const ValueId sums = ToFloats(Emit("MatMulInteger", {a[0], node.inputs[1], a[2], b_zero}));
    const ValueId y = editor_.Define(bias == kNone ? node.outputs[0] : graph_.Add({}), node, "Mul",
                                     {sums, Emit("Mul", {a[1], b_scale})});
    if (bias != kNone) editor_.Define(node.outputs[0], node, "Add", {y, bias});
    return true;
  }

  Graph& graph_;
  GraphEditor editor_;
  const OperatorSet& operators_;
  const Node* node_ = nullptr;
};

}  // namespace

Status LowerQLinear(Graph& graph, const OperatorSet& operators) {
  return QLinearLowering(graph, operators).Run();
}

}  // namespace hearth
