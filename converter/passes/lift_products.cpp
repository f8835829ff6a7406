// Products with weight matrices, and look-ups in them.
#include <algorithm>

#include "converter/passes/lift_rules.h"
#include "engine/ops/operators.h"

namespace hearth {
namespace {

Result<ValueId> EmitLinear(Rewriter& rewriter, Matrix weights) {
  HEARTH_ASSIGN(const RowShape x, rewriter.RowsAt(0));
  if (x.last != x.width || x.width != weights.columns()) {
    return Fail(ErrorCode::kUnsupported, "weight {} takes {} values, and a token has {} by {}",
                weights.name(), weights.columns(), x.width / x.last, x.last);
  }
  const RowShape out = x.WithWidth(weights.rows());
  return rewriter.Emit(op::kLinear,
                       {rewriter.node().inputs[0], rewriter.AddMatrix(std::move(weights))}, out);
}

Status EmitEmbed(Rewriter& rewriter, Matrix table) {
  const ValueId tokens = IntegerInputBehind(rewriter, rewriter.node().inputs[1]);
  if (tokens == kNone) return Fail(ErrorCode::kUnsupported, "its indices are not the token ids");
  const RowShape out = RowShape{}.WithWidth(table.columns());
  rewriter.Replace(0,
                   rewriter.Emit(op::kEmbed, {tokens, rewriter.AddMatrix(std::move(table))}, out));
  return {};
}

// Both quantized operators have their scales at input 2, and their zero points at 3.
Result<BlockQuantization> ReadQuantization(const Rewriter& rewriter, int default_block) {
  const Node& node = rewriter.node();
  const auto bounded = [](int64_t value) {
    return static_cast<int>(std::clamp<int64_t>(value, 0, kMaxDimension));
  };
  BlockQuantization quantization{bounded(node.Int("bits", 4)),
                                 bounded(node.Int("block_size", default_block))};
  HEARTH_ASSIGN(quantization.scales, rewriter.ConstantAt(2));
  if (node.Input(3) != kNone) {
    HEARTH_ASSIGN(quantization.zeros, rewriter.ConstantAt(3));
  }
  return quantization;
}

Status LiftMatMul(Rewriter& rewriter) {
  HEARTH_ASSIGN(const Constant weights, rewriter.ConstantAt(1));
  HEARTH_ASSIGN(Matrix matrix,
                Matrix::FromFloats(weights.shape.size() == 2 ? weights.Transpose() : weights));
  HEARTH_ASSIGN(const ValueId out, EmitLinear(rewriter, std::move(matrix)));
  rewriter.Replace(0, out);
  return {};
}

// GPTQ exports write g_idx even when it only says what the block size does.
Status CheckGroupsInOrder(const Rewriter& rewriter, int group) {
  if (rewriter.node().Input(4) == kNone) return {};
  HEARTH_ASSIGN(const Constant groups, rewriter.ConstantAt(4));
  for (int64_t column = 0; column < groups.size(); ++column) {
    if (groups.StoredInt(column) != column / group) {
      return Fail(ErrorCode::kUnsupported, "g_idx with reordered columns is not implemented");
    }
  }
  return {};
}

Status LiftMatMulNBits(Rewriter& rewriter) {
  const Node& node = rewriter.node();
  if (node.Int("weight_prepacked", 0) != 0) {
    return Fail(ErrorCode::kUnsupported, "its weights are packed for CUDA; export for the CPU");
  }
  HEARTH_ASSIGN(Constant codes, rewriter.ConstantAt(1));
  HEARTH_ASSIGN(const BlockQuantization quantization, ReadQuantization(rewriter, 0));
  HEARTH_ASSIGN(Matrix matrix, Matrix::FromBlocks(std::move(codes), node.Int("N", 0),
                                                  node.Int("K", 0), quantization));
  HEARTH_TRY(CheckGroupsInOrder(rewriter, quantization.group));
  HEARTH_ASSIGN(const ValueId product, EmitLinear(rewriter, std::move(matrix)));
  HEARTH_ASSIGN(const ValueId out, AddBias(rewriter, product, 5));
  rewriter.Replace(0, out);
  return {};
}

Status LiftGather(Rewriter& rewriter) {
  if (rewriter.node().Int("axis", 0) != 0) {
    return Fail(ErrorCode::kUnsupported, "it gathers along an axis other than the first");
  }
  HEARTH_ASSIGN(Matrix table, rewriter.ConstantAt(0).and_then(Matrix::FromFloats));
  return EmitEmbed(rewriter, std::move(table));
}

Status LiftQuantizedGather(Rewriter& rewriter) {
  const Node& node = rewriter.node();
  HEARTH_ASSIGN(const Constant codes, rewriter.ConstantAt(0));
  if (codes.shape.size() != 2 || node.Int("gather_axis", 0) != 0 ||
      (node.Int("quantize_axis", 1) != 1 && node.Int("quantize_axis", 1) != -1)) {
    return Fail(ErrorCode::kUnsupported, "it does not gather whole rows of a matrix");
  }
  HEARTH_ASSIGN(const BlockQuantization quantization, ReadQuantization(rewriter, 128));
  const int64_t columns = codes.shape[1] * BitsOf(codes.type) / std::max(quantization.bits, 1);
  HEARTH_ASSIGN(Matrix table, Matrix::FromBlocks(codes, codes.shape[0], columns, quantization));
  return EmitEmbed(rewriter, std::move(table));
}

}  // namespace

std::vector<Rule> ProductRules() {
  return {
      {Op("MatMul", {Row()}), LiftMatMul},
      {Op("com.microsoft.MatMulNBits", {Row()}),
       LiftMatMulNBits,
       {"K", "N", "bits", "block_size", "accuracy_level", "weight_prepacked"}},
      {Op("Gather", {Const(), Any()}), LiftGather, {"axis"}},
      {Op("com.microsoft.GatherBlockQuantized", {Const(), Any()}),
       LiftQuantizedGather,
       {"bits", "block_size", "gather_axis", "quantize_axis"}},
  };
}

}  // namespace hearth
