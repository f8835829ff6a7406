// Works out which parts of a package a GPU would take. It needs neither a device nor the weights.
#pragma once

#include "converter/compile/options.h"
#include "converter/graph/graph.h"
#include "converter/report/gpu_report.h"

namespace hearth {

// `encoder` is compiled. Its open dimensions are taken to have the sample sizes.
GpuEncoderReport ReportEncoderOnGpu(const Graph& encoder, std::string run,
                                    const CompileOptions& options);

// `encoder` is for the encoder of the package's task, if that has one.
Result<GpuReport> ReportGpu(const PackageDescription& description,
                            std::optional<GpuEncoderReport> encoder);

}  // namespace hearth
