#include "converter/accuracy/streamed_program.h"

#include <algorithm>
#include <set>

#include "converter/passes/passes.h"
#include "converter/passes/source_program.h"
#include "engine/base/thread_pool.h"
#include "engine/generic/ops/indices.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"
#include "engine/matmul/expert_bank.h"
#include "engine/matmul/float_product.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

// Rows read at a time. In a transposed source, that reads whole cache lines.
constexpr int kTaskRows = 4 * kPanelRows;

// A node whose matrices arrive with only their sizes.
struct StreamedNode {
  const OpSpec& spec;
  const OpContext& context;
  const ProductObserver& observer;
  std::vector<std::shared_ptr<const Matrix>> matrices;  // By input.

  Result<Tensor> CallOwn(const OpCall& call, std::span<const Tensor> inputs, bool dry) const {
    OpCall own(call.node(), context, inputs, dry);
    HEARTH_TRY(spec.run(own));
    return own.TakeOutputs()[0];
  }

  // The operator itself checks the operands, and gives the shape.
  Result<Tensor> NewOutput(const OpCall& call) const {
    HEARTH_ASSIGN(const Tensor shape_only, CallOwn(call, call.inputs(), /*dry=*/true));
    return call.New(shape_only.type(), shape_only.shape());
  }

  // The sides swap roles: the activations are laid out in panels, so the weights need not be.
  Status Dense(OpCall& call) const {
    HEARTH_ASSIGN(const Tensor y, NewOutput(call));
    if (y.data() == nullptr) return call.Give(y);
    const Matrix& matrix = *matrices[1];
    observer(matrices[1], call.in(0), false);
    const int64_t tokens = y.size() / matrix.rows();
    const size_t columns = matrix.columns();
    HEARTH_REQUIRE(tokens <= kMaxDimension, "it multiplies {} rows", tokens);
    Weights x{static_cast<int>(tokens), matrix.columns()};
    HEARTH_ASSIGN(const Tensor panels, Filled(call, ElementType::kFloat32,
                                              {RoundUp(tokens, kPanelRows), matrix.columns()}, 0));
    const float* given = call.in(0).data<float>();
    for (int token = 0; token < x.rows; ++token) {
      float* out = panels.data<float>() + x.FloatIndex(token, 0);
      for (size_t column = 0; column < columns; ++column) out[column * kPanelRows] = *given++;
    }
    x.floats = panels.data<float>();
    std::vector<std::vector<float>> buffers(call.threads().threads());
    call.threads().For(CeilDiv(matrix.rows(), kTaskRows), [&](int task, int thread) {
      const int first = task * kTaskRows, count = std::min(kTaskRows, matrix.rows() - first);
      std::vector<float>& rows = buffers[thread];
      rows.resize(count * columns);
      matrix.ReadRows(first, count, rows.data());
      const auto input = [&](int64_t row) -> const float* { return &rows[row * columns]; };
      const FloatProduct product{
          x, count, input, y.data<float>() + first, 1, static_cast<size_t>(matrix.rows())};
      for (int64_t part = 0; part < product.tasks(); ++part) product.RunTask(call.kernels(), part);
    });
    return call.Give(
        AddBias(call, y, call.has(2) ? call.in(2).WithShape({matrix.rows()}) : Tensor()));
  }

  Status Lookup(OpCall& call) const {
    HEARTH_ASSIGN(const Tensor y, NewOutput(call));
    HEARTH_REQUIRE(HeldAs(y.type()) == ElementType::kFloat32, "it gives {}", Name(y.type()));
    if (y.data() == nullptr) return call.Give(y);
    const Matrix& table = *matrices[1];
    for (int64_t at = 0; at < call.in(0).size(); ++at) {
      HEARTH_ASSIGN(const int64_t row, CheckIndex(call.in(0).Int(at), table.rows()));
      table.ReadRows(static_cast<int>(row), 1, y.data<float>() + at * table.columns());
    }
    observer(matrices[1], y, true);
    return call.Give(y);
  }

  // One expert at a time: the others are not chosen, and so not read.
  Status Experts(OpCall& call) const {
    HEARTH_ASSIGN(const Tensor shape_only, CallOwn(call, call.inputs(), /*dry=*/true));
    HEARTH_ASSIGN(Tensor sum, Filled(call, shape_only.type(), shape_only.shape(), 0));
    const Tensor& choices = call.in(expert_input::kChoices);
    const std::vector<int64_t> all = choices.Ints();
    const int64_t parts = call.node().Int("gated", 1) != 0 ? 3 : 2;
    for (const int64_t expert : std::set(all.begin(), all.end())) {
      const int64_t first = expert_input::kMatrices + expert * parts;
      if (expert < 0 || first + parts > std::ssize(matrices)) continue;
      std::vector<Tensor> inputs(call.inputs().begin(), call.inputs().end());
      std::vector<int64_t> only = all;
      std::ranges::replace_if(
          only, [&](int64_t other) { return other != expert; }, -1);
      inputs[expert_input::kChoices] = Tensor::Of(choices.shape(), std::move(only));
      for (int64_t input = first; input < first + parts; ++input) {
        HEARTH_ASSIGN(inputs[input], AsPackedTensor(*matrices[input], /*filled=*/true, context));
        // The last matrix's input is the other matrices' result, not `x`, so it is not observed.
        if (input + 1 < first + parts) observer(matrices[input], call.in(expert_input::kX), false);
      }
      HEARTH_ASSIGN(const Tensor share, CallOwn(call, inputs, /*dry=*/false));
      HEARTH_ASSIGN(sum, Add(call, sum, share));
    }
    return call.Give(sum);
  }
};

}  // namespace

Result<GenericProgram> StreamedProgram(Graph& graph, const OperatorSet& operators,
                                       const OpContext& context, const ProductObserver& observer) {
  HEARTH_TRY(FoldViews(graph));
  HEARTH_TRY(KeepQuantizedWeights(graph));
  HEARTH_TRY(PackWeights(graph, /*all_tables=*/true));
  // A graph's own rounding would blow up the last bits in which a fusion differs from its parts.
  if (RoundsValues(graph)) HEARTH_TRY(FusePatterns(graph));
  HEARTH_ASSIGN(GenericProgram program, SourceProgram(graph, operators, context));
  // Each instruction is the graph's node of the same index.
  std::map<int, Tensor> unfilled;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    CheckedNode& checked = program.instructions[index].node;
    const NodeInfo& node = checked.node();
    const auto run = node.op == op::kDense     ? &StreamedNode::Dense
                     : node.op == op::kLookup  ? &StreamedNode::Lookup
                     : node.op == op::kExperts ? &StreamedNode::Experts
                                               : nullptr;
    if (run == nullptr) continue;
    StreamedNode streamed{*operators.operations().find(node.op)->second.spec, context, observer};
    for (const ValueId id : graph.nodes[index].inputs) {
      const int value = node.inputs[streamed.matrices.size()];
      const auto& matrix =
          streamed.matrices.emplace_back(id != kNone ? graph.values[id].matrix : nullptr);
      if (!matrix) continue;
      HEARTH_ASSIGN(unfilled[value], AsPackedTensor(*matrix, /*filled=*/false, context));
    }
    HEARTH_ASSIGN(checked, CheckedNode::Of(node, {&streamed.spec, [=](OpCall& call) {
                                                    return (streamed.*run)(call);
                                                  }}));
  }
  program.constants = [unfilled = std::move(unfilled), others = program.constants](int value) {
    const auto found = unfilled.find(value);
    return found != unfilled.end() ? found->second : others(value);
  };
  return program;
}

}  // namespace hearth
