// Quantizes a fused decoder's matrices to 4 bits with what it learns from running text through
// them.
//
// An 8-bit copy of the model, the *teacher*, stands in for the source. Texts go through it a node
// at a time. Each matrix is rounded with error feedback from its inputs, and then tried in the
// teacher by itself. Those that change the predictions most for their size get 8 bits.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "converter/calibrate/calibration_text.h"
#include "converter/package/package_plan.h"
#include "converter/report/report.h"

namespace hearth {

// Whether the plan is a fused decoder's, with matrices that calibration would improve.
bool CanCalibrate(const PackageDescription& description);

// Reads a user's calibration text.
Result<std::string> ReadCalibrationText(const Path& path);

class Calibration {
 public:
  // Changes the plan only if it succeeds. The model samples the text that `text` does not give.
  // Temporary files lie beside `output`, and have no names. The context's threads must outlive the
  // result.
  static Result<Calibration> Run(PackagePlan& plan, const std::optional<std::string>& text,
                                 const Path& output, const OpContext& context,
                                 const std::function<void(double fraction)>& progress);

  // Compares the written package with the teacher, on sampled texts that calibration did not use.
  Result<CalibrationSummary> Measure(const Path& package) const;

 private:
  explicit Calibration(ThreadPool& threads) : threads_(&threads) {}

  ThreadPool* threads_;
  std::shared_ptr<const Model> teacher_;
  Texts held_out_;
  CalibrationSummary summary_;
};

}  // namespace hearth
