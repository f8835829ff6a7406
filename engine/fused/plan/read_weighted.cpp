// The readers of the operators whose weights are in panels.
#include <algorithm>

#include "engine/fused/plan/readers.h"
#include "engine/package/tensor_check.h"

namespace hearth {
namespace {

using IdRange = plan::Embed::IdRange;

Result<std::vector<IdRange>> ReadIdRanges(NodeReader& node, int64_t rows) {
  if (!node.info().Has("ranges")) return std::vector<IdRange>{{rows, 0, 1}};
  HEARTH_ASSIGN(const auto numbers, node.Ints("ranges"));
  std::vector<IdRange> ranges;
  for (int64_t at = 0, first = 0; at + 3 <= std::ssize(numbers); at += 3) {
    const auto [end, offset, step] =
        ranges.emplace_back(IdRange{numbers[at], numbers[at + 1], numbers[at + 2]});
    if (end <= first || end > kMaxDimension || (step != 0 && step != 1) || offset < -step * first ||
        offset >= rows - step * (end - 1)) {
      return Misshapen("a range of ids is outside its table");
    }
    first = end;
  }
  if (ranges.empty()) return Misshapen("it has no range of ids");
  return ranges;
}

Result<ExpertBank> ReadBank(NodeReader& node) {
  ExpertFunction function;
  HEARTH_ASSIGN(function.activation, node.Text("function").and_then(ParseActivation));
  HEARTH_ASSIGN(function.gated, node.Int("gated", 0, 1));
  HEARTH_ASSIGN(function.alpha, node.Float("alpha"));
  HEARTH_ASSIGN(function.beta, node.Float("beta"));
  HEARTH_ASSIGN(function.limit, node.Float("limit"));
  ExpertBank::Biases biases;
  for (int part = 0; part < std::ssize(biases); ++part) {
    if (!node.HasInput(expert_input::kBiases + part)) continue;
    HEARTH_ASSIGN(biases[part], node.Floats(expert_input::kBiases + part));
  }
  std::vector<Weights> matrices;
  for (int input = expert_input::kMatrices; input < node.inputs(); ++input) {
    HEARTH_ASSIGN(matrices.emplace_back(), ReadMatrix(node, input));
  }
  return ExpertBank::Create(function, std::move(matrices), biases);
}

}  // namespace

void plan::Embed::ReadRow(int64_t id, float* row) const {
  const IdRange& range = *std::ranges::upper_bound(ranges, id, {}, &IdRange::end);
  const auto index = static_cast<int>(range.offset + range.step * id);
  const Weights& part = parts[index / parts[0].rows];
  if (part.check != nullptr) part.check->Run();
  part.ReadRow(index % parts[0].rows, row);
}

Checked ReadEmbed(NodeReader& node) {
  HEARTH_TRY(node.Tokens(0));
  std::vector<Weights> parts;
  int64_t rows = 0;
  for (int input = 1; input < std::max(node.inputs(), 2); ++input) {
    HEARTH_ASSIGN(parts.emplace_back(), ReadMatrix(node, input));
    if (parts.back().columns != parts[0].columns || parts.back().rows > parts[0].rows ||
        rows % parts[0].rows != 0) {
      return Misshapen("the parts of its table differ in size");
    }
    rows += parts.back().rows;
  }
  HEARTH_ASSIGN(const Rows out, node.Output(0, {RowSet::kAll}, parts[0].columns));
  HEARTH_ASSIGN(std::vector<IdRange> ranges, ReadIdRanges(node, std::min(rows, kMaxDimension)));
  const auto ids = static_cast<int>(ranges.back().end);
  int& embedded = node.context().embedded_tokens;
  embedded = embedded == 0 ? ids : std::min(embedded, ids);
  return plan::Embed{out, std::move(parts), std::move(ranges)};
}

Checked ReadLinear(NodeReader& node) {
  plan::Linear linear;
  HEARTH_ASSIGN(linear.input, node.Input(0));
  for (int index = 1; index < std::max(node.inputs(), 2); ++index) {
    HEARTH_ASSIGN(const Weights matrix, ReadMatrix(node, index));
    if (matrix.columns != linear.input.width) return Misshapen("a matrix does not fit the input");
    HEARTH_ASSIGN(const Rows out, node.Output(index - 1, linear.input, matrix.rows));
    linear.parts.push_back({matrix, out, node.info().outputs[index - 1]});
  }
  return linear;
}

Checked ReadExperts(NodeReader& node) {
  HEARTH_ASSIGN(const Rows x, node.Input(expert_input::kX));
  HEARTH_ASSIGN(const Rows shares, node.Input(expert_input::kShares));
  HEARTH_ASSIGN(const Rows choices, node.Input(expert_input::kChoices));
  HEARTH_ASSIGN(const Rows out, node.Output(0, x, x.width));
  HEARTH_ASSIGN(ExpertBank bank, ReadBank(node));
  if (bank.width() != x.width || shares.set != x.set || !shares.SameShape(choices)) {
    return Misshapen("its inputs do not fit its experts");
  }
  return plan::Experts{std::move(bank), x, shares, choices, out};
}

}  // namespace hearth
