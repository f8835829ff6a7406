// Einsum, as a chain of matrix products.
#include <algorithm>
#include <cctype>
#include <map>
#include <string>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

// The axes under an ellipsis get the labels 1, 2, ..., counted from its end.
struct Term {
  Tensor tensor;
  std::string labels;
};

using Sizes = std::map<char, int64_t>;

bool HasLabel(std::string_view labels, char label) { return labels.find(label) != labels.npos; }

template <class Test>
std::string Those(std::string labels, Test test) {
  std::erase_if(labels, [&](char label) { return !test(label); });
  return labels;
}

Result<std::string> ParseLabels(std::string text, int hidden_axes) {
  const size_t ellipsis = text.find("...");
  if (ellipsis != text.npos) text.erase(ellipsis, 3);
  HEARTH_REQUIRE(std::all_of(text.begin(), text.end(), [](uint8_t c) { return std::isalpha(c); }),
                 "its equation has more than letters and one ellipsis in a term");
  for (int axis = 1; ellipsis != text.npos && axis <= hidden_axes; ++axis) {
    text.insert(ellipsis, 1, static_cast<char>(axis));
  }
  return text;
}

Shape ShapeOf(std::string_view labels, const Sizes& sizes) {
  Shape shape;
  for (const char label : labels) shape.push_back(sizes.at(label));
  return shape;
}

// Orders the axes as `labels`, which takes diagonals and broadcasts too, and sums over the others.
Result<Tensor> Arrange(const OpCall& call, const Term& term, const std::string& labels,
                       const Sizes& sizes) {
  std::string all = labels;
  std::vector<int> summed;
  for (const char label : term.labels) {
    if (HasLabel(all, label)) continue;
    summed.push_back(static_cast<int>(all.size()));
    all += label;
  }
  if (all == term.labels && summed.empty()) return Expand(call, term.tensor, ShapeOf(all, sizes));
  const Strides own = BroadcastStrides(term.tensor.shape(), term.tensor.shape());
  Strides strides(all.size());
  for (size_t axis = 0; axis < own.size(); ++axis)
    strides[all.find(term.labels[axis])] += own[axis];
  HEARTH_ASSIGN(Tensor moved, Materialize(call, ShapeOf(all, sizes), {term.tensor, strides}));
  if (summed.empty()) return moved;
  HEARTH_ASSIGN(const Tensor sums, SumOver(call, moved, summed));
  return sums.WithShape(ShapeOf(labels, sizes));
}

// `kept` has the labels that later terms or the result need.
Result<Term> Contract(const OpCall& call, const Term& a, const Term& b, std::string_view kept,
                      const Sizes& sizes) {
  std::string batch, left, right, inner;
  for (const auto& [label, size] : sizes) {
    const bool in_a = HasLabel(a.labels, label), in_b = HasLabel(b.labels, label);
    if (in_a && in_b) (HasLabel(kept, label) ? batch : inner) += label;
    if (in_a != in_b && HasLabel(kept, label)) (in_a ? left : right) += label;
  }
  const auto matrices = [&](const Term& term, const std::string& own) -> Result<Tensor> {
    HEARTH_ASSIGN(const Tensor x, Arrange(call, term, batch + own + inner, sizes));
    const auto extent = [&](const std::string& labels) {
      return Extent(ShapeOf(labels, sizes), 0);
    };
    return x.WithShape({extent(batch), extent(own), extent(inner)});
  };
  HEARTH_ASSIGN(const Tensor x, matrices(a, left));
  HEARTH_ASSIGN(const Tensor y, matrices(b, right));
  HEARTH_ASSIGN(const Tensor product, MatMul(call, x, y, /*transposed=*/true));
  HEARTH_ASSIGN(Tensor shaped, Reshape(product, ShapeOf(batch + left + right, sizes)));
  return Term{std::move(shaped), batch + left + right};
}

Result<std::vector<Term>> ParseTerms(const OpCall& call, std::string_view text, Sizes& sizes) {
  HEARTH_REQUIRE(std::count(text.begin(), text.end(), ',') + 1 == std::ssize(call.inputs()),
                 "its equation does not have a term for each input");
  std::vector<Term> terms;
  for (const Tensor& x : call.inputs()) {
    const std::string term(text.substr(0, text.find(',')));
    text.remove_prefix(std::min(term.size() + 1, text.size()));
    HEARTH_ASSIGN(std::string labels, ParseLabels(term, x.rank() + 3 - std::ssize(term)));
    HEARTH_REQUIRE(std::ssize(labels) == x.rank(), "its term {} does not fit {}", term,
                   Describe(x.shape()));
    for (int axis = 0; axis < x.rank(); ++axis) {
      int64_t& size = sizes.try_emplace(labels[axis], 1).first->second;
      if (size == 1) size = x.dim(axis);
      HEARTH_REQUIRE(x.dim(axis) == size || x.dim(axis) == 1, "its terms disagree on a size");
    }
    terms.push_back({x, std::move(labels)});
  }
  return terms;
}

Status Einsum(OpCall& call) {
  constexpr size_t kMaxEquation = 1024;
  std::string equation(call.node().Text("equation", ""));
  std::erase(equation, ' ');
  HEARTH_REQUIRE(equation.size() <= kMaxEquation, "its equation is longer than {}", kMaxEquation);
  const size_t arrow = equation.find("->");
  const std::string inputs = equation.substr(0, arrow);
  Sizes sizes;
  HEARTH_ASSIGN(const std::vector<Term> terms, ParseTerms(call, inputs, sizes));
  int hidden_axes = 0;
  std::string implied = "...";
  for (const auto& [label, size] : sizes) {
    if (std::isalpha(label) == 0) ++hidden_axes;
    if (std::isalpha(label) != 0 && std::count(inputs.begin(), inputs.end(), label) == 1) {
      implied += label;
    }
  }
  HEARTH_ASSIGN(
      const std::string result,
      ParseLabels(arrow == equation.npos ? implied : equation.substr(arrow + 2), hidden_axes));
  HEARTH_REQUIRE(result == Those(result,
                                 [&](char label) {
                                   return sizes.contains(label) &&
                                          result.find(label) == result.rfind(label);
                                 }),
                 "its result repeats a label, or has one that no input has");
  Term product = terms[0];
  for (size_t next = 1; next < terms.size(); ++next) {
    std::string kept = result;
    for (size_t later = next + 1; later < terms.size(); ++later) kept += terms[later].labels;
    HEARTH_ASSIGN(product, Contract(call, product, terms[next], kept, sizes));
  }
  return call.Give(Arrange(call, product, result, sizes));
}

constexpr OpSpec kEinsumOps[] = {{"Einsum", 12, "N*", 1, "equation!", Einsum}};

}  // namespace

std::span<const OpSpec> EinsumOps() { return kEinsumOps; }

}  // namespace hearth
