#include "engine/fused/plan/readers.h"

#include <utility>

namespace hearth {
namespace {

using plan::Binary;

template <Binary::Kind kKind>
Checked ReadBinaryOf(NodeReader& node) {
  return ReadBinary(node, kKind);
}

constexpr std::pair<std::string_view, Checked (*)(NodeReader&)> kReaders[] = {
    {op::kActivation, ReadActivation},
    {op::kAdd, ReadBinaryOf<Binary::Kind::kAdd>},
    {op::kCausalConv, ReadCausalConv},
    {op::kColumns, ReadColumns},
    {op::kCrossAttention, ReadCrossAttention},
    {op::kDiv, ReadBinaryOf<Binary::Kind::kDiv>},
    {op::kEmbed, ReadEmbed},
    {op::kEqual, ReadBinaryOf<Binary::Kind::kEqual>},
    {op::kExperts, ReadExperts},
    {op::kKeep, ReadBinaryOf<Binary::Kind::kKeep>},
    {op::kLess, ReadBinaryOf<Binary::Kind::kLess>},
    {op::kLinear, ReadLinear},
    {op::kLinearAttention, ReadLinearAttention},
    {op::kMark, ReadMark},
    {op::kMax, ReadBinaryOf<Binary::Kind::kMax>},
    {op::kMin, ReadBinaryOf<Binary::Kind::kMin>},
    {op::kMul, ReadBinaryOf<Binary::Kind::kMul>},
    {op::kNorm, ReadNorm},
    {op::kPagedAttention, ReadPagedAttention},
    {op::kPick, ReadPick},
    {op::kPositionRows, ReadPositionRows},
    {op::kRotary, ReadRotary},
    {op::kSampledRows, ReadSampledRows},
    {op::kSoftmax, ReadSoftmax},
    {op::kSub, ReadBinaryOf<Binary::Kind::kSub>},
    {op::kSum, ReadSum},
    {op::kTake, ReadTake},
    {op::kTopK, ReadTopK},
};

Checked ReadKnown(const NodeInfo& node, GraphContext& context) {
  for (const auto& [name, read] : kReaders) {
    if (name != node.op) continue;
    NodeReader reader(node, context);
    HEARTH_ASSIGN(auto operation, read(reader));
    HEARTH_TRY(reader.CheckAllRead());
    return operation;
  }
  return Fail(ErrorCode::kUnsupported, "this operator needs a newer Hearth");
}

}  // namespace

Checked ReadOperation(const NodeInfo& node, GraphContext& context) {
  Checked checked = ReadKnown(node, context);
  if (!checked) return InContext(fmt::format("node {} ({})", node.name, node.op), checked.error());
  return checked;
}

}  // namespace hearth
