#include "converter/accuracy/widening.h"

#include <algorithm>
#include <utility>

#include "converter/quantize/formats.h"

namespace hearth {
namespace {

// A product with this much error from rounding its activations is widened at any tolerance.
constexpr double kGrossError = 0.1;
// Past this, 8 bits leave the median channel of a block no more than one step.
constexpr double kOutlierSpread = 100;

// The next wider weights. A matrix that keeps its source's integers has only float32 left.
std::optional<QuantizedFormat> Wider(const Matrix& matrix, const QuantizedFormat& format) {
  if (format.bits == 8 || KeepsIntegers(matrix, format.bits)) return std::nullopt;
  return EightBitFormat(matrix, format);
}

std::string NameOf(const std::optional<QuantizedFormat>& format) {
  if (!format) return "f32";
  return fmt::format("q{}{}", format->bits,
                     format->float_activations ? " with f32 activations" : "");
}

}  // namespace

Widener::Widener(PackagePlan& plan, std::string_view graph,
                 std::span<const ObservedProduct> products, ThreadPool& threads)
    : plan_(plan), products_(products), threads_(threads) {
  const PackageDescription& description = plan.description();
  const auto own = [&](const GraphInfo& info) { return graph.empty() || info.name == graph; };
  fused_ = std::ranges::any_of(description.graphs, [&](const GraphInfo& info) {
    return own(info) && info.kind == GraphKind::kFused;
  });
  for (const GraphInfo& info : description.graphs) {
    // A fused decoder's cross-attention has a graph of its own.
    if (!own(info) && !(fused_ && info.kind == GraphKind::kFused)) continue;
    for (const ValueInfo& value : info.values) {
      if (value.tensor == kNone || !description.tensors[value.tensor].quantized) continue;
      if (tensors_.insert(value.tensor).second)
        by_name_.emplace(plan.MatrixOf(value.tensor)->name(), value.tensor);
    }
  }
}

void Widener::BalanceUncalibrated() {
  std::set<int> uncalibrated = tensors_;
  std::erase_if(uncalibrated, [&](int tensor) {
    return !plan_.description().tensors[tensor].quantized->rotated ||
           !plan_.InputSquares(tensor).empty();
  });
  if (uncalibrated.empty()) return;
  for (const ObservedProduct& product : products_) {
    for (const int tensor : product.is_table ? std::vector<int>() : TensorsOf(product)) {
      if (uncalibrated.contains(tensor)) plan_.AddInputSquares(tensor, product.rows.squares());
    }
  }
}

bool Widener::Widen(double error, double tolerance) {
  if (fused_ && !std::isfinite(error) && WidenKv(plan_)) return true;
  was_past_tolerance_ |= error > tolerance;
  // Other inputs will be somewhat worse than the sample, so widening goes on to leave a margin.
  const double target = was_past_tolerance_ ? tolerance / 2 : tolerance;
  const double usual = UsualError(8);
  const std::pair<double, std::function<bool()>> steps[] = {
      // Applied at any measured error, since a large offset in an output can hide a bad product.
      {-1, [&] { return WidenWhere(kGrossError, 4, true); }},
      {target, [&] { return WidenWhere(4 * usual, 4, false); }},
      {target, [&] { return WidenOutliers(); }},
      {tolerance, [&] { return WidenWhere(2 * usual, 2, false); }},
      {tolerance, [&] { return WidenFourBits(); }},
      {tolerance, [&] { return WidenAll(/*to_floats=*/false); }},
      {target, [&] { return WidenAll(/*to_floats=*/true); }}};
  while (next_step_ < std::size(steps) && error > steps[next_step_].first) {
    if (steps[next_step_++].second()) return true;
  }
  return false;
}

// A packed matrix may have been cut into several, and a tied one stored under the other's name.
std::vector<int> Widener::TensorsOf(const ObservedProduct& product) const {
  const Matrix& matrix = *product.matrix;
  std::vector<int> found;
  const auto [first, end] = by_name_.equal_range(matrix.name());
  for (auto entry = first; entry != end; ++entry) {
    const Matrix& part = *plan_.MatrixOf(entry->second);
    if (part.columns() == matrix.columns() && part.IsPartOf(matrix)) found.push_back(entry->second);
  }
  if (found.empty()) {
    std::ranges::copy_if(tensors_, std::back_inserter(found),
                         [&](int tensor) { return plan_.MatrixOf(tensor)->SameWeights(matrix); });
  }
  std::erase_if(found, [&](int tensor) { return !plan_.description().tensors[tensor].quantized; });
  return found;
}

bool Widener::Set(int tensor, const std::optional<QuantizedFormat>& format) {
  if (plan_.description().tensors[tensor].quantized == format) return false;
  plan_.SetFormat(tensor, format);
  return true;
}

// Widens a product's activations or weights if their own error exceeds the limit. With
// `only_those`, it widens weights only in products whose activations exceed their limit.
bool Widener::WidenWhere(double activation_error, double times_usual, bool only_those) {
  bool changed = false;
  for (const ObservedProduct& product : products_) {
    for (const int tensor : product.is_table ? std::vector<int>() : TensorsOf(product)) {
      const Matrix& matrix = *plan_.MatrixOf(tensor);
      std::optional<QuantizedFormat> format = plan_.description().tensors[tensor].quantized;
      const bool loses = product.rows.ActivationError(matrix, *format, threads_) > activation_error;
      if (!loses && only_those) continue;
      if (loses) format = WithFloatActivations(*format);
      while (format && product.rows.WeightError(matrix, *format, threads_) >
                           times_usual * UsualError(format->bits)) {
        format = Wider(matrix, *format);
      }
      changed |= Set(tensor, format);
    }
  }
  return changed;
}

// An outlier may dominate a product, so that the product's relative error looks small, and then be
// cancelled by a later node.
bool Widener::WidenOutliers() {
  bool changed = false;
  for (const ObservedProduct& product : products_) {
    if (product.rows.Spread() < kOutlierSpread) continue;
    for (const int tensor : TensorsOf(product)) {
      const std::optional format =
          WithFloatActivations(*plan_.description().tensors[tensor].quantized);
      changed |=
          Set(tensor, KeepsIntegers(*plan_.MatrixOf(tensor), format->bits) ? format : std::nullopt);
    }
  }
  return changed;
}

// For a model that amplifies every product's error, though none of them stands out.
bool Widener::WidenFourBits() {
  bool changed = false;
  for (const int tensor : tensors_) {
    const std::optional<QuantizedFormat>& format = plan_.description().tensors[tensor].quantized;
    if (const auto wider = format ? Wider(*plan_.MatrixOf(tensor), *format) : std::nullopt)
      changed |= Set(tensor, wider);
  }
  return changed;
}

bool Widener::WidenAll(bool to_floats) {
  bool changed = fused_ && WidenKv(plan_);
  for (const int tensor : tensors_) {
    const Matrix& matrix = *plan_.MatrixOf(tensor);
    std::optional<QuantizedFormat> format = plan_.description().tensors[tensor].quantized;
    if (!format) continue;
    if (!KeepsIntegers(matrix, format->bits)) format = EightBitFormat(matrix, *format);
    format = WithFloatActivations(*format);
    changed |= Set(tensor, to_floats ? std::nullopt : format);
  }
  return changed;
}

bool WidenKv(PackagePlan& plan) {
  std::optional<GenerationInfo>& generation = plan.description().generation;
  return generation && std::exchange(generation->kv_type, KvType::kF32) != KvType::kF32;
}

std::vector<Widened> FindWidened(const PackageDescription& before,
                                 const PackageDescription& after) {
  std::vector<Widened> widened;
  if (before.generation && before.generation->kv_type != after.generation->kv_type) {
    widened.push_back({"KV cache", std::string(Name(before.generation->kv_type)),
                       std::string(Name(after.generation->kv_type))});
  }
  for (size_t index = 0; index < before.tensors.size(); ++index) {
    const TensorInfo &old = before.tensors[index], &now = after.tensors[index];
    if (old.quantized != now.quantized)
      widened.push_back({old.name, NameOf(old.quantized), NameOf(now.quantized)});
  }
  return widened;
}

}  // namespace hearth
