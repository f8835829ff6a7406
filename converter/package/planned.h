// A package's plan, with what must live as long as the plan does.
#pragma once

#include <list>

#include "converter/package/package_plan.h"
#include "converter/report/gpu_report.h"

namespace hearth {

struct Planned {
  // For the parts of the plan's description that it does not own.
  Bytes Keep(std::vector<std::byte> bytes) { return kept.emplace_back(std::move(bytes)); }

  PackagePlan plan;
  // The graphs to measure the package against, each under the name of its counterpart in the
  // package. The name is empty for a package's only graph, and for a decoder that generates.
  std::vector<NamedGraph> references;
  std::list<std::vector<std::byte>> kept;
  std::optional<GpuEncoderReport> gpu_encoder;  // For a task that has an encoder and a decoder.
};

}  // namespace hearth
