// Checks each node of a fused graph, and turns it into an Operation.
#pragma once

#include "engine/fused/plan/node_reader.h"
#include "engine/package/fused_op_names.h"

namespace hearth {

// A failure names the node.
Checked ReadOperation(const NodeInfo& node, GraphContext& context);

Checked ReadActivation(NodeReader& node);
Checked ReadBinary(NodeReader& node, plan::Binary::Kind kind);
Checked ReadCausalConv(NodeReader& node);
Checked ReadColumns(NodeReader& node);
Checked ReadCrossAttention(NodeReader& node);
Checked ReadEmbed(NodeReader& node);
Checked ReadExperts(NodeReader& node);
Checked ReadLinear(NodeReader& node);
Checked ReadLinearAttention(NodeReader& node);
Checked ReadMark(NodeReader& node);
Checked ReadNorm(NodeReader& node);
Checked ReadPagedAttention(NodeReader& node);
Checked ReadPick(NodeReader& node);
Checked ReadPositionRows(NodeReader& node);
Checked ReadRotary(NodeReader& node);
Checked ReadSampledRows(NodeReader& node);
Checked ReadSoftmax(NodeReader& node);
Checked ReadSum(NodeReader& node);
Checked ReadTake(NodeReader& node);
Checked ReadTopK(NodeReader& node);

}  // namespace hearth
