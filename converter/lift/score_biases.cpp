#include "converter/lift/score_biases.h"

#include <algorithm>
#include <cmath>

namespace hearth {
namespace {

double BiasOf(const SeenKeys& seen, int64_t head, int64_t query, int64_t behind) {
  const int64_t key = seen.keys - std::ssize(seen.counts) + query - behind;
  double sum = 0;
  for (const Tensor& x : seen.biases)
    sum += x.Number((head % x.dim(0) * x.dim(1) + query % x.dim(1)) * x.dim(2) + key % x.dim(2));
  return sum;
}

}  // namespace

Result<ScoreBias> ScoreBias::Find(const SeenKeys& seen, int64_t heads) {
  const int64_t last = std::ssize(seen.counts) - 1, farthest = seen.counts.back() - 1;
  const auto gain = [&](int64_t head, int64_t behind) {
    return BiasOf(seen, head, last, behind) - BiasOf(seen, head, last, 0);
  };
  ScoreBias bias;
  for (int64_t head = 0; head < heads; ++head)
    bias.slopes_.push_back(farthest > 0 ? -gain(head, farthest) / static_cast<double>(farthest)
                                        : 0);
  if (bias.Check(seen)) return bias;
  std::vector<std::vector<double>>& table = bias.table_;
  for (int64_t behind = 0; behind <= farthest; ++behind) {
    table.emplace_back();
    for (int64_t head = 0; head < heads; ++head) table.back().push_back(gain(head, behind));
  }
  while (table.size() > 1 && table.back() == table.end()[-2]) table.pop_back();
  HEARTH_TRY(bias.Check(seen));
  return bias;
}

double ScoreBias::At(int64_t head, int64_t behind) const {
  if (table_.empty()) return -slopes_[head] * static_cast<double>(behind);
  return table_[std::min(behind, std::ssize(table_) - 1)][head];
}

Status ScoreBias::Check(const SeenKeys& seen) const {
  const int64_t heads = std::ssize(slopes_);
  for (const Tensor& bias : seen.biases)
    HEARTH_REQUIRE(bias.dim(0) == 1 || bias.dim(0) == heads, "its bias does not fit its heads");
  if (seen.biases.empty() && table_.empty() && std::ranges::count(slopes_, 0) == heads) return {};
  constexpr double kRounding = 1e-6;  // A few units in the last place of a float.
  for (int64_t head = 0; head < heads; ++head) {
    for (int64_t query = 0; query < std::ssize(seen.counts); ++query) {
      const double own = BiasOf(seen, head, query, 0);
      for (int64_t behind = 1; behind < seen.counts[query]; ++behind) {
        const double bias = BiasOf(seen, head, query, behind);
        HEARTH_REQUIRE(
            std::abs(bias - own - At(head, behind)) <= kRounding * (std::abs(own) + std::abs(bias)),
            "it adds a bias to its scores, and not one that depends only on distance");
      }
    }
  }
  return {};
}

void ScoreBias::AddTo(Node& attention, Graph& lifted) const {
  std::vector<float> numbers;
  if (table_.empty()) {
    if (std::ranges::count(slopes_, 0) == std::ssize(slopes_)) return;
    numbers.assign(slopes_.begin(), slopes_.end());
  } else {
    for (size_t head = 0; head < slopes_.size(); ++head) {
      for (const std::vector<double>& biases : table_)
        numbers.push_back(static_cast<float>(biases[head]));
    }
    attention.inputs.push_back(kNone);
    attention.attributes["distances"] = IntAttribute(std::ssize(table_));
  }
  const Shape shape = {std::ssize(numbers)};
  const Constant floats = Constant::Of(ElementType::kFloat32, shape, std::move(numbers));
  attention.inputs.push_back(lifted.Add({.name = attention.name,
                                         .type = floats.type,
                                         .shape = shape,
                                         .constant = std::make_shared<const Constant>(floats)}));
}

}  // namespace hearth
