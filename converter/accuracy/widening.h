// Gives more bits to what makes a package's error too large, the likeliest causes first.
#pragma once

#include <set>

#include "converter/accuracy/product_error.h"
#include "converter/package/package_plan.h"
#include "converter/report/report.h"

namespace hearth {

// A matrix of the source, and what it met on the sample.
struct ObservedProduct {
  std::shared_ptr<const Matrix> matrix;
  InputRows rows;
  bool is_table = false;  // Its rows were looked up, and it multiplied nothing.
};

// For one of a package's graphs.
class Widener {
 public:
  // `graph` is its name in the package, or empty. The arguments must outlast it.
  Widener(PackagePlan& plan, std::string_view graph, std::span<const ObservedProduct> products,
          ThreadPool& threads);

  // `error` is that of the package as it is planned now. Returns whether the plan changed, and so
  // must be written and measured again.
  bool Widen(double error, double tolerance);

 private:
  bool WidenWhere(double activation_error, double times_usual, bool only_those);
  bool WidenOutliers();
  bool WidenAll(bool to_floats);
  bool Set(int tensor, const std::optional<QuantizedFormat>& format);
  std::vector<int> TensorsOf(const ObservedProduct& product) const;

  PackagePlan& plan_;
  std::span<const ObservedProduct> products_;
  ThreadPool& threads_;
  std::set<int> tensors_;  // The graph's quantized ones, at first.
  std::multimap<std::string_view, int> by_name_;
  bool fused_ = false;
  size_t next_step_ = 0;
  bool was_past_tolerance_ = false;
};

// Returns whether the package had a narrower KV type than float32.
bool WidenKv(PackagePlan& plan);

// What differs from `before`, which is the description as it was first planned.
std::vector<Widened> FindWidened(const PackageDescription& before, const PackageDescription& after);

}  // namespace hearth
