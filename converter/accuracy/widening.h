// Widening: gives more bits to the matrices, activations or KV cache that make a package's error
// too large, trying the likeliest causes first.
#pragma once

#include <set>

#include "converter/accuracy/product_error.h"
#include "converter/package/package_plan.h"
#include "converter/report/report.h"

namespace hearth {

// A matrix of the source, with rows of the input that it was given on the sample.
struct ObservedProduct {
  std::shared_ptr<const Matrix> matrix;
  InputRows rows;
  bool is_table = false;  // An embedding table: `rows` were looked up in it, not multiplied by it.
};

// Widens one graph of a package.
class Widener {
 public:
  // `graph` is the graph's name in the package, or empty. The arguments must outlive this object.
  Widener(PackagePlan& plan, std::string_view graph, std::span<const ObservedProduct> products,
          ThreadPool& threads);

  // Gives the plan the inputs' sizes for each rotated matrix that calibration has not seen.
  void BalanceUncalibrated();

  // `error` is the measured error of the current plan. Returns whether the plan changed, and so
  // must be written and measured again.
  bool Widen(double error, double tolerance);

 private:
  bool WidenWhere(double activation_error, double times_usual, bool only_those);
  bool WidenOutliers();
  bool WidenFourBits();
  bool WidenAll(bool to_floats);
  bool Set(int tensor, const std::optional<QuantizedFormat>& format);
  std::vector<int> TensorsOf(const ObservedProduct& product) const;

  PackagePlan& plan_;
  std::span<const ObservedProduct> products_;
  ThreadPool& threads_;
  std::set<int> tensors_;  // The graph's tensors that were quantized before any widening.
  std::multimap<std::string_view, int> by_name_;
  bool fused_ = false;
  size_t next_step_ = 0;
  bool was_past_tolerance_ = false;
};

// Makes the KV cache float32. Returns whether that was a change.
bool WidenKv(PackagePlan& plan);

// Lists what was widened. `before` is the description as it was first planned.
std::vector<Widened> FindWidened(const PackageDescription& before, const PackageDescription& after);

}  // namespace hearth
