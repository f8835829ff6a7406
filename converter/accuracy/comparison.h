// Runs a graph of a package on a sample, and compares its outputs with its source's.
#pragma once

#include <memory>
#include <set>

#include "converter/accuracy/samples.h"
#include "converter/report/report.h"
#include "engine/generic/generic_program.h"
#include "engine/model/model.h"

namespace hearth {

class Comparison {
 public:
  // `graph` is the source's name in the package, or empty. The references must outlast it.
  Comparison(const GenericProgram& source, std::shared_ptr<const Model> model, std::string graph,
             const OpContext& context)
      : source_(source), model_(std::move(model)), graph_(std::move(graph)), context_(context) {}

  // These outputs get their entries, but count for no error that Measure returns.
  void LeaveUnjudged(std::set<std::string> outputs) { unjudged_ = std::move(outputs); }

  // Raises each output's entry in `worst` to its error on this sample, and returns the largest
  // relative error. `expected` are the source's outputs. `observer` sees the package's values.
  Result<double> Measure(const Tensors& inputs, const Tensors& expected,
                         std::vector<OutputError>& worst,
                         const ValueObserver& observer = nullptr) const;

  // Names the first of the source's nodes whose value is off by more than `tolerance`.
  Problem FirstDivergence(const Tensors& inputs, double tolerance) const;

 private:
  Result<Tensors> RunPackage(Tensors inputs, const ValueObserver& observer) const;

  const GenericProgram& source_;
  const std::shared_ptr<const Model> model_;
  const std::string graph_;
  const OpContext& context_;
  std::set<std::string> unjudged_;
};

// Open axes of a seeded sample have this length, which fits the package's context.
int64_t SampleLength(const PackageDescription& description);

}  // namespace hearth
