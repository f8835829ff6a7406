#pragma once

#include "converter/convert.h"
#include "tests/support/results.h"
#include "tests/support/temp_dir.h"

namespace hearth {

// Two layers, a vocabulary of 320 and a context of 256.
inline Path ConvertTinyModel(const TempDir& dir, Quantization quantization) {
  Path package = dir.path() / "tiny.hearth";
  const Report report = Convert({.source = HEARTH_SOURCE_DIR "/tests/data/qwen3-genai-fp32",
                                 .output = package,
                                 .quantization = quantization});
  EXPECT_TRUE(report.ok()) << ReportJson(report);
  return package;
}

}  // namespace hearth
