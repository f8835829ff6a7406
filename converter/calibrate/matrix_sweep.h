// Takes the calibration texts through the teacher a node at a time, and quantizes each
// matrix to 4 bits once it has seen all of its inputs.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "converter/calibrate/calibration_text.h"
#include "converter/calibrate/node_runner.h"
#include "converter/package/package_plan.h"
#include "engine/base/file.h"

namespace hearth {

// The 4-bit format that calibration gives a multiplied matrix, if any. With error feedback, an
// output head gains from rotation too.
std::optional<QuantizedFormat> CalibratedFormat(const TensorInfo& tensor);

struct CalibratedMatrix {
  uint64_t offset;                   // Of its 4-bit bytes, in the scratch file.
  std::vector<float> input_squares;  // As in InputStatistics.
  // What rounding it alone adds to the KL divergence, roughly. Unset for an expert's matrix, and
  // for the output head.
  std::optional<double> divergence;
};

// The most tokens whose values a sweep can keep between layers.
int64_t MostSweptTokens(const NodeRunner& teacher);

// Returns the matrices by their tensors' indices, which are the same in the plan and the teacher.
Result<std::map<int, CalibratedMatrix>> SweepMatrices(PackagePlan& plan, NodeRunner& teacher,
                                                      const Texts& texts, AtomicFile& scratch,
                                                      ThreadPool& threads,
                                                      const std::function<void(double)>& progress);

}  // namespace hearth
