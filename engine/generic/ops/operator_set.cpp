#include "engine/generic/ops/operator_set.h"

#include "engine/generic/operator_library.h"
#include "engine/generic/ops/op_tables.h"

namespace hearth {

OperatorSet::OperatorSet() {
  for (const auto table : {AttendOps,      AttentionOps, BinaryOps,     BoxOps,
                           BranchOps,      CastOps,      ChannelOps,    ContribAttentionOps,
                           Conv1dOps,      Conv2dOps,    ConvOps,       EinsumOps,
                           GatherOps,      GenerateOps,  GridSampleOps, HybridOps,
                           LoopOps,        MatMulOps,    NormOps,       PackedOps,
                           Pool2dOps,      PoolOps,      QLinearOps,    QuantizeOps,
                           RearrangeOps,   RecurrentOps, ReduceOps,     ReshapeOps,
                           ResizeOps,      RoiAlignOps,  RotaryOps,     ScanOps,
                           ScatterOps,     SequenceOps,  SignalOps,     SoftmaxOps,
                           SpectrogramOps, UnaryOps}) {
    for (const OpSpec& spec : table()) operations_[std::string(spec.name)] = {&spec, spec.run};
  }
}

Status OperatorSet::LoadLibrary(const Path& path) {
  // The library checks its own operands, and may keep state, so it is never folded.
  static constexpr OpSpec kCustom = {"", 0, "A?*", kAnyOutputs, "*", nullptr, false};
  HEARTH_ASSIGN(const auto operators, OpenOperatorLibrary(path));
  for (const auto& [name, run] : operators) {
    if (name.starts_with("hearth.") ||
        !operations_.try_emplace(name, Operation{&kCustom, run}).second) {
      return Fail(ErrorCode::kAlreadyExists, "{} defines the operator {}, whose name is taken",
                  path.string(), name);
    }
  }
  return {};
}

Result<CheckedNode> OperatorSet::Check(const NodeInfo& node) const {
  const auto found = operations_.find(node.op);
  const bool standard = node.op.find('.') == std::string::npos;
  if (found == operations_.end()) {
    if (node.op.starts_with("hearth.")) {
      return Fail(ErrorCode::kUnsupported, "this operator needs a newer Hearth");
    }
    if (standard) return Fail(ErrorCode::kUnsupported, "the operator is not implemented");
    return Fail(ErrorCode::kUnsupported,
                "the operator is not implemented, and no custom library defines {}", node.op);
  }
  const int since = found->second.spec->since;
  if (standard && (node.opset < since || node.opset > kNewestOpset)) {
    return Fail(ErrorCode::kUnsupported,
                "it is implemented for opsets {} to {}, and the model has {}", since, kNewestOpset,
                node.opset);
  }
  return CheckedNode::Of(node, found->second);
}

}  // namespace hearth
