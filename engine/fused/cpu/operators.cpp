#include "engine/fused/cpu/operators.h"

#include <utility>

namespace hearth {
namespace {

constexpr std::pair<std::string_view, BuiltOperator (*)(NodeReader&)> kBuilders[] = {
    {op::kActivation, BuildActivation},
    {op::kAdd, BuildAdd},
    {op::kCausalConv, BuildCausalConv},
    {op::kColumns, BuildColumns},
    {op::kCrossAttention, BuildCrossAttention},
    {op::kDiv, BuildDiv},
    {op::kEmbed, BuildEmbed},
    {op::kEqual, BuildEqual},
    {op::kExperts, BuildExperts},
    {op::kKeep, BuildKeep},
    {op::kLess, BuildLess},
    {op::kLinear, BuildLinear},
    {op::kLinearAttention, BuildLinearAttention},
    {op::kMark, BuildMark},
    {op::kMax, BuildMax},
    {op::kMin, BuildMin},
    {op::kMul, BuildMul},
    {op::kNorm, BuildNorm},
    {op::kPagedAttention, BuildPagedAttention},
    {op::kPick, BuildPick},
    {op::kPositionRows, BuildPositionRows},
    {op::kRotary, BuildRotary},
    {op::kSampledRows, BuildSampledRows},
    {op::kSoftmax, BuildSoftmax},
    {op::kSub, BuildSub},
    {op::kSum, BuildSum},
    {op::kTake, BuildTake},
    {op::kTopK, BuildTopK},
};

BuiltOperator Build(const NodeInfo& node, GraphContext& context) {
  for (const auto& [name, build] : kBuilders) {
    if (name != node.op) continue;
    NodeReader reader(node, context);
    HEARTH_ASSIGN(auto built, build(reader));
    HEARTH_TRY(reader.CheckAllRead());
    return built;
  }
  return Fail(ErrorCode::kUnsupported, "this operator needs a newer Hearth");
}

}  // namespace

BuiltOperator BuildOperator(const NodeInfo& node, GraphContext& context) {
  BuiltOperator built = Build(node, context);
  if (!built) return InContext(fmt::format("node {} ({})", node.name, node.op), built.error());
  return built;
}

}  // namespace hearth
