#include "converter/passes/weight_matrices.h"

#include <algorithm>

namespace hearth {
namespace {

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

Result<Matrix> OfMatMul(const Rewriter& rewriter) {
  HEARTH_ASSIGN(const Constant weights, rewriter.ConstantAt(1));
  const bool by_output = weights.shape.size() != 2 || rewriter.node().Int("transB", 0) != 0;
  return Matrix::FromFloats(by_output ? weights : weights.Transpose());
}

Result<Matrix> OfMatMulNBits(const Rewriter& rewriter) {
  const Node& node = rewriter.node();
  if (node.Int("weight_prepacked", 0) != 0) {
    return Fail(ErrorCode::kUnsupported, "its weights are packed for CUDA; export for the CPU");
  }
  HEARTH_ASSIGN(Constant codes, rewriter.ConstantAt(1));
  HEARTH_ASSIGN(const BlockQuantization quantization, ReadQuantization(rewriter, 0));
  HEARTH_ASSIGN(Matrix matrix, Matrix::FromBlocks(std::move(codes), node.Int("N", 0),
                                                  node.Int("K", 0), quantization));
  HEARTH_TRY(CheckGroupsInOrder(rewriter, quantization.group));
  matrix.set_float_activations(NeedsFloatActivations(node));
  return matrix;
}

Result<Matrix> OfGather(const Rewriter& rewriter) {
  if (rewriter.node().Int("axis", 0) != 0) {
    return Fail(ErrorCode::kUnsupported, "it gathers along an axis other than the first");
  }
  return rewriter.ConstantAt(0).and_then(Matrix::FromFloats);
}

Result<Matrix> OfQuantizedGather(const Rewriter& rewriter) {
  const Node& node = rewriter.node();
  HEARTH_ASSIGN(const Constant codes, rewriter.ConstantAt(0));
  if (codes.shape.size() != 2 || node.Int("gather_axis", 0) != 0 ||
      (node.Int("quantize_axis", 1) != 1 && node.Int("quantize_axis", 1) != -1)) {
    return Fail(ErrorCode::kUnsupported, "it does not gather whole rows of a matrix");
  }
  HEARTH_ASSIGN(const BlockQuantization quantization, ReadQuantization(rewriter, 128));
  const int64_t columns = codes.shape[1] * BitsOf(codes.type) / std::max(quantization.bits, 1);
  return Matrix::FromBlocks(codes, codes.shape[0], columns, quantization);
}

Rule WithMatrix(Pattern pattern, Result<Matrix> (*read)(const Rewriter&),
                const MatrixRewrite& rewrite, std::vector<std::string_view> attributes) {
  return {std::move(pattern),
          [=](Rewriter& rewriter) -> Status {
            HEARTH_ASSIGN(Matrix matrix, read(rewriter));
            return rewrite(rewriter, std::move(matrix));
          },
          std::move(attributes)};
}

}  // namespace

std::vector<Rule> RulesForProducts(const Pattern& x, const MatrixRewrite& rewrite) {
  return {WithMatrix(Op("MatMul", {x}), OfMatMul, rewrite, {}),
          WithMatrix(Op("com.microsoft.MatMulNBits", {x}), OfMatMulNBits, rewrite,
                     {"K", "N", "bits", "block_size", "accuracy_level", "weight_prepacked"})};
}

Rule RuleForGemm(const MatrixRewrite& rewrite) {
  return WithMatrix(Op("Gemm", {Any()}), OfMatMul, rewrite, {"alpha", "beta", "transA", "transB"});
}

std::vector<Rule> RulesForTables(const MatrixRewrite& rewrite) {
  return {WithMatrix(Op("Gather", {Const(), Any()}), OfGather, rewrite, {"axis"}),
          WithMatrix(Op("com.microsoft.GatherBlockQuantized", {Const(), Any()}), OfQuantizedGather,
                     rewrite, {"bits", "block_size", "gather_axis", "quantize_axis"})};
}

}  // namespace hearth
