#include "converter/lift/row_graph.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/generic/ops/op_call.h"
#include "engine/generic/ops/strides.h"
#include "engine/package/fused_op_names.h"

namespace hearth {

std::vector<int> View::Tokens() const {
  std::vector<int> tokens;
  tokens.reserve(codes().size());
  for (const int64_t code : codes()) tokens.push_back(Label::Of(code).token);
  return tokens;
}

View ViewOf(ValueId source, const Shape& shape, std::span<const int> tokens) {
  std::array<int, 256> columns{};
  std::vector<int64_t> codes;
  codes.reserve(tokens.size());
  for (const int token : tokens) {
    codes.push_back(
        (token == Label::kNoToken ? Label{kNone, token, 0} : Label{source, token, columns[token]++})
            .Encode());
  }
  return {Tensor::Of(shape, std::move(codes))};
}

View ViewAlong(ValueId source, const Shape& shape, int token_axis) {
  const int64_t inner = Extent(shape, token_axis + 1);
  std::vector<int> tokens(Extent(shape, 0));
  for (int64_t at = 0; at < std::ssize(tokens); ++at)
    tokens[at] = static_cast<int>(at / inner % shape[token_axis]);
  return ViewOf(source, shape, tokens);
}

Result<std::vector<int>> TokensOfStretches(const View& x, int64_t size) {
  const std::vector<int> tokens = x.Tokens();
  std::vector<int> firsts;
  for (auto first = tokens.begin(); first != tokens.end(); first += size) {
    HEARTH_REQUIRE(std::count(first, first + size, *first) == size,
                   "it mixes the values of several tokens");
    firsts.push_back(*first);
  }
  return firsts;
}

View ViewOfRows(ValueId rows, const Shape& shape, const std::vector<int>& tokens, int width) {
  std::vector<int> each;
  for (const int token : tokens) each.insert(each.end(), width, token);
  return ViewOf(rows, shape, each);
}

RowGraph::RowGraph(const Graph& source, int tokens) : tokens_(tokens) {
  graph_.values = source.values;
  graph_.files = source.files;
}

ValueId RowGraph::Emit(std::string_view op, std::vector<ValueId> inputs, int width,
                       Attributes attributes) {
  const auto [entry, added] = emitted_.try_emplace({std::string(op), inputs, attributes});
  if (!added) return entry->second;
  entry->second = graph_.Add({.rows = RowShape{width}});
  graph_.nodes.push_back(
      {{origin_->name, std::string(op), std::move(inputs), {entry->second}, std::move(attributes)},
       origin_->source_op,
       origin_->origin});
  return entry->second;
}

ValueId RowGraph::Vector(const std::vector<float>& elements) {
  const bool scalar = elements.size() == 1 && !std::isnan(elements[0]);
  if (scalar && scalars_.contains(elements[0])) return scalars_[elements[0]];
  const Shape shape = {std::ssize(elements)};
  const ValueId id = graph_.Add({.name = origin_->name,
                                 .type = ElementType::kFloat32,
                                 .shape = shape,
                                 .constant = std::make_shared<const Constant>(
                                     Constant::Of(ElementType::kFloat32, shape, elements))});
  if (scalar) scalars_[elements[0]] = id;
  return id;
}

ValueId RowGraph::Table(const Tensor& floats) {
  return graph_.Add(
      {.name = origin_->name,
       .type = ElementType::kFloat32,
       .shape = floats.shape(),
       .constant = std::make_shared<const Constant>(Constant::Of(origin_->name, floats))});
}

// The labels of one token's elements, with the token index cleared. They must be the same for every
// token.
Result<std::vector<int64_t>> RowGraph::RowOf(const View& view) const {
  std::vector<std::vector<int64_t>> rows(tokens_);
  for (const int64_t code : view.codes()) {
    const Label label = Label::Of(code);
    if (label.token == Label::kNoToken) continue;
    HEARTH_REQUIRE(graph_.values[label.source].rows, "it computes on {} itself",
                   graph_.values[label.source].name);
    rows[label.token].push_back(Label{label.source, 0, label.column}.Encode() *
                                (code < 0 ? -1 : 1));
  }
  // An export may keep only the last token for its head.
  const auto alike = std::count(rows.begin(), rows.end(), rows.back());
  HEARTH_REQUIRE(
      !rows.back().empty() && (alike == tokens_ || rows.back().size() == view.codes().size()),
      "it does not treat every token alike");
  HEARTH_REQUIRE(std::ssize(rows.back()) <= kMaxDimension, "a token has over {} values",
                 kMaxDimension);
  return std::move(rows.back());
}

ValueId RowGraph::Pick(std::span<const int64_t> row, bool may_repeat) {
  std::vector<ValueId> inputs;
  std::vector<int64_t> runs;  // Input, first column, count, sign.
  for (size_t at = 0; at < row.size(); ++at) {
    const int sign = row[at] < 0 ? -1 : 1;
    if (at > 0 && row[at] == row[at - 1] + sign) {
      ++runs.end()[-2];
      continue;
    }
    const Label label = Label::Of(row[at]);
    const auto input = std::find(inputs.begin(), inputs.end(), label.source) - inputs.begin();
    if (input == std::ssize(inputs)) inputs.push_back(label.source);
    runs.insert(runs.end(), {input, label.column, 1, sign});
  }
  const int width = static_cast<int>(row.size());
  const bool one_run =
      runs.size() == 4 || (may_repeat && std::equal(runs.begin() + 4, runs.end(), runs.begin()));
  if (!one_run || runs[3] < 0)
    return Emit(op::kPick, std::move(inputs), width, {{"runs", std::move(runs)}});
  if (runs[2] == Width(inputs[0])) return inputs[0];
  return Emit(op::kColumns, inputs, static_cast<int>(runs[2]),
              {{"first", IntAttribute(runs[1])}, {"count", IntAttribute(runs[2])}});
}

ValueId RowGraph::Scaled(ValueId rows, float factor) {
  return factor == 1 ? rows : Emit(op::kMul, {rows, Vector({factor})}, Width(rows));
}

Result<ValueId> RowGraph::Read(const View& view) {
  HEARTH_ASSIGN(const std::vector<int64_t> row, RowOf(view));
  return Scaled(Pick(row, /*may_repeat=*/false), view.factor);
}

Result<ValueId> RowGraph::EmitBinary(std::string_view op, ValueId left, const View& right) {
  HEARTH_ASSIGN(const std::vector<int64_t> row, RowOf(right));
  // The longest stretches of one element each that tile the row.
  size_t spread = row.size();
  for (size_t at = 1; at < row.size(); ++at) {
    if (row[at] != row[at - 1]) spread = std::gcd(spread, at);
  }
  std::vector<int64_t> narrow;
  for (size_t at = 0; at < row.size(); at += spread) narrow.push_back(row[at]);
  Attributes attributes;
  if (spread > 1) attributes["spread"] = IntAttribute(static_cast<int64_t>(spread));
  return Emit(op, {left, Scaled(Pick(narrow, /*may_repeat=*/true), right.factor)}, Width(left),
              std::move(attributes));
}

}  // namespace hearth
