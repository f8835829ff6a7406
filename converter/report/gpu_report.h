// What a GPU would take of a package, and the bytes that would cross between it and the host.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace hearth {

struct GpuTraffic {
  uint64_t upload_bytes = 0;
  uint64_t download_bytes = 0;
};

// For one run of an encoder.
struct GpuEncoderReport {
  std::string run;  // What the encoder is run on, such as "a tile".
  // The nodes that the GPU takes.
  int products = 0;
  int attentions = 0;
  int cpu_nodes = 0;
  // Products and attentions whose sizes, and so whose device, depend on the data.
  int undecided_nodes = 0;
  GpuTraffic traffic;
  uint64_t output_bytes = 0;  // 0 if that depends on the data.
};

struct GpuReport {
  std::string why_not;  // Empty if a GPU takes the decoder. Otherwise, it takes nothing.
  // Of a step that decodes one token.
  int dispatches = 0;
  GpuTraffic step;
  bool takes_cross_kv = false;  // The encoder's output is then uploaded for that graph.
  std::optional<GpuEncoderReport> encoder;
};

}  // namespace hearth
