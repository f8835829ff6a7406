#include "converter/accuracy/comparison.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "converter/graph/sample_inputs.h"
#include "engine/generic/generic_run.h"
#include "engine/generic/ops/qlinear.h"
#include "engine/model/run_model.h"
#include "engine/tensor/difference.h"

namespace hearth {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// An export may give logits only for a sequence's last token. A fused decoder gives them for all.
Tensor LastTokens(const Tensor& logits, int64_t sequences, int64_t width) {
  std::vector<float> last;
  for (int64_t sequence = 1; sequence <= sequences; ++sequence) {
    const float* end = logits.data<float>() + sequence * (logits.size() / sequences);
    last.insert(last.end(), end - width, end);
  }
  return Tensor::Of({sequences, width}, std::move(last));
}

Difference Between(const Tensor& converted, const Tensor& original, bool fused) {
  if (converted.size() == original.size()) return Compare(converted, original);
  if (fused && original.rank() > 1 && original.size() == original.dim(0) * original.dim(-1) &&
      original.size() > 0 && converted.size() % original.size() == 0) {
    return Compare(LastTokens(converted, original.dim(0), original.dim(-1)), original);
  }
  return {.largest = kInfinity, .relative_error = kInfinity};
}

bool HasFinite(const Tensor& x) {
  for (int64_t at = 0; at < x.size(); ++at) {
    if (std::isfinite(x.Number(at))) return true;
  }
  return x.size() == 0;
}

}  // namespace

Result<Tensors> Comparison::RunPackage(Tensors inputs, const ValueObserver& observer) const {
  if (NamesFusedDecoder(*model_, graph_)) {
    std::erase_if(inputs, [&](const NamedTensor& input) {
      const bool is_encoder_output =
          model_->cross() != nullptr && IsFloat(input.tensor.type()) && input.tensor.rank() == 3;
      return input.name != model_->info().tokens_input && !is_encoder_output;
    });
  }
  return RunModel(model_, graph_, context_, inputs, observer);
}

Result<double> Comparison::Measure(const Tensors& inputs, const Tensors& expected,
                                   std::vector<OutputError>& worst,
                                   const ValueObserver& observer) const {
  const Result<Tensors> outputs = RunPackage(inputs, observer);
  const auto has_finite = [](const NamedTensor& output) { return HasFinite(output.tensor); };
  if (!outputs && outputs.error().code == ErrorCode::kNumerical &&
      std::ranges::all_of(expected, has_finite)) {
    return kInfinity;
  }
  if (!outputs) return Failure(outputs.error());
  worst.resize(outputs->size());
  const bool is_fused = NamesFusedDecoder(*model_, graph_);
  double largest = 0;
  for (size_t index = 0; index < outputs->size(); ++index) {
    const auto& [name, tensor] = (*outputs)[index];
    const Tensor& wanted = std::ranges::find(expected, name, &NamedTensor::name)->tensor;
    HEARTH_REQUIRE(HasFinite(wanted), "no element of {} is finite on the sample; give --samples",
                   name);
    const Difference difference = Between(tensor, wanted, is_fused);
    worst[index] = {name, std::max(worst[index].largest, difference.largest),
                    std::max(worst[index].relative, difference.relative_error)};
    if (!unjudged_.contains(name)) largest = std::max(largest, difference.relative_error);
  }
  return largest;
}

std::optional<std::string> Comparison::ExcuseRounding(const Tensors& inputs,
                                                      double tolerance) const {
  const auto rounds = [](const NodeInfo& node) {
    return node.op == "QuantizeLinear" || QLinearFormOf(node).has_value();
  };
  if (std::ranges::none_of(source_.instructions,
                           [&](const auto& each) { return rounds(each.node.node()); }))
    return std::nullopt;
  std::map<std::string, Tensor> codes;
  const Result<Tensors> outputs =
      RunPackage(inputs, [&](const NodeInfo&, const std::string& name, const Tensor& tensor) {
        if (!name.empty() && tensor.element_bytes() == 1) codes[name] = tensor;
        return Status();
      });
  const auto follow = [&](const NodeInfo& node, const std::string& name,
                          const Tensor& tensor) -> Status {
    const auto twin = codes.find(name);
    if (twin == codes.end() || !rounds(node)) return {};
    HEARTH_REQUIRE(twin->second.type() == tensor.type() && twin->second.size() == tensor.size() &&
                       Compare(twin->second, tensor).largest <= 1,
                   "it differs");
    // The node has just made this tensor, and nothing has read it.
    std::copy_n(twin->second.data(), tensor.bytes(), tensor.data());
    return {};
  };
  const Result<Tensors> expected = RunGenericProgram(source_, context_, inputs, follow);
  const auto is_close = [&](const NamedTensor& converted, const NamedTensor& original) {
    return unjudged_.contains(converted.name) ||
           Between(converted.tensor, original.tensor, false).relative_error <= tolerance;
  };
  if (!outputs || !expected || !std::ranges::equal(*outputs, *expected, is_close))
    return std::nullopt;
  return "the error is past the tolerance only because the network magnifies its own rounding: "
         "from "
         "the same codes, each node gives the source's codes within one step";
}

// Values keep their names through every rewrite, so that is how they are paired.
Problem Comparison::FirstDivergence(const Tensors& inputs, double tolerance) const {
  std::map<std::string, Tensor> converted;
  // A run that fails has still reported the values before the failure.
  static_cast<void>(
      RunPackage(inputs, [&](const NodeInfo&, const std::string& name, const Tensor& tensor) {
        converted[name] = tensor;
        return Status();
      }));
  std::optional<Problem> first;
  static_cast<void>(RunGenericProgram(
      source_, context_, inputs,
      [&](const NodeInfo& node, const std::string& name, const Tensor& tensor) {
        const auto twin = converted.find(name);
        if (first || twin == converted.end() || twin->second.size() != tensor.size())
          return Status();
        const double error = Compare(twin->second, tensor).relative_error;
        if (error <= tolerance) return Status();
        first = {node.name, node.op.substr(node.op.rfind('.') + 1), stage::kVerify,
                 fmt::format("it is the first to diverge: the relative error of {} is {:.3g}", name,
                             error)};
        return Status();
      }));
  return first.value_or(
      Problem{.stage = stage::kVerify, .reason = "the outputs diverge from the original's"});
}

}  // namespace hearth
