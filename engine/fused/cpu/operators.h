// Builds the CPU implementation of each fused operator from its node.
#pragma once

#include <string_view>

#include "engine/fused/cpu/node_reader.h"
#include "engine/package/fused_op_names.h"

namespace hearth {

// A failure names the node.
BuiltOperator BuildOperator(const NodeInfo& node, GraphContext& context);

BuiltOperator BuildActivation(NodeReader& node);
BuiltOperator BuildAdd(NodeReader& node);
BuiltOperator BuildCausalConv(NodeReader& node);
BuiltOperator BuildColumns(NodeReader& node);
BuiltOperator BuildCrossAttention(NodeReader& node);
BuiltOperator BuildDiv(NodeReader& node);
BuiltOperator BuildEmbed(NodeReader& node);
BuiltOperator BuildEqual(NodeReader& node);
BuiltOperator BuildExperts(NodeReader& node);
BuiltOperator BuildKeep(NodeReader& node);
BuiltOperator BuildLess(NodeReader& node);
BuiltOperator BuildLinear(NodeReader& node);
BuiltOperator BuildLinearAttention(NodeReader& node);
BuiltOperator BuildMark(NodeReader& node);
BuiltOperator BuildMax(NodeReader& node);
BuiltOperator BuildMin(NodeReader& node);
BuiltOperator BuildMul(NodeReader& node);
BuiltOperator BuildNorm(NodeReader& node);
BuiltOperator BuildPagedAttention(NodeReader& node);
BuiltOperator BuildPick(NodeReader& node);
BuiltOperator BuildPositionRows(NodeReader& node);
BuiltOperator BuildRotary(NodeReader& node);
BuiltOperator BuildSampledRows(NodeReader& node);
BuiltOperator BuildSoftmax(NodeReader& node);
BuiltOperator BuildSub(NodeReader& node);
BuiltOperator BuildSum(NodeReader& node);
BuiltOperator BuildTake(NodeReader& node);
BuiltOperator BuildTopK(NodeReader& node);

}  // namespace hearth
