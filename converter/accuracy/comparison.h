// Runs one graph of a package on a sample, and compares its outputs with the source graph's.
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
  // `graph` is the name of the package's graph to run, or empty. `source` and `context` must
  // outlive this object.
  Comparison(const GenericProgram& source, std::shared_ptr<const Model> model, std::string graph,
             const OpContext& context)
      : source_(source), model_(std::move(model)), graph_(std::move(graph)), context_(context) {}

  // These outputs still get entries in `worst`, but do not count in the error that Measure returns.
  void LeaveUnjudged(std::set<std::string> outputs) { unjudged_ = std::move(outputs); }

  // Raises each output's entry in `worst` to its error on this sample, and returns the largest
  // relative error. `expected` are the source's outputs. `observer` sees the package's values.
  Result<double> Measure(const Tensors& inputs, const Tensors& expected,
                         std::vector<OutputError>& worst,
                         const ValueObserver& observer = nullptr) const;

  // In a deep 8-bit network, the few codes that round the other way can grow into a large error.
  // Returns a warning if that is all: if each node of the source, given the package's codes, makes
  // the package's next codes within one step.
  std::optional<std::string> ExcuseRounding(const Tensors& inputs, double tolerance) const;

  // Names the first node of the source whose value in the package is off by more than `tolerance`.
  Problem FirstDivergence(const Tensors& inputs, double tolerance) const;

 private:
  Result<Tensors> RunPackage(Tensors inputs, const ValueObserver& observer) const;

  const GenericProgram& source_;
  const std::shared_ptr<const Model> model_;
  const std::string graph_;
  const OpContext& context_;
  std::set<std::string> unjudged_;
};

}  // namespace hearth
