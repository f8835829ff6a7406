// Times a package in this process, through the same batcher and sampler as the daemon.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/base/file.h"
#include "engine/base/result.h"
#include "engine/fused/cpu/profile.h"
#include "engine/gpu/model_context.h"
#include "engine/model/model.h"

namespace hearth {

struct Workload {
  int prompt_tokens = 512;  // 0 leaves prefill out.
  int new_tokens = 64;      // 0 leaves decode out.
  int depth = 0;            // Tokens that each stream has in its KV cache before the timing starts.
  int streams = 1;
};

struct BenchSetup {
  Path package;
  DecoderOptions decoder;
  int threads = 1;
  int warmups = 1;
  int runs = 3;
  bool profile = false;
  gpu::Device* device = nullptr;  // Null for the CPU.
};

// The package, freshly loaded, and on the setup's device.
struct LoadedModel {
  static Result<LoadedModel> Load(const BenchSetup& setup);
  Result<std::unique_ptr<Decoder>> CreateDecoder(ThreadPool& threads, DecoderOptions options) const;

  std::shared_ptr<const Model> model;
  std::unique_ptr<gpu::ModelContext> gpu;
};

// A summary of the repeated runs. All zero if there were none.
struct Spread {
  static Spread Of(std::vector<double> samples);

  double median = 0;
  double lowest = 0;
  double highest = 0;
};

struct Startup {
  Spread load_ms;
  Spread first_token_ms;  // From before loading, with a prompt of one token.
};

struct Throughput {
  Workload workload;
  Spread prefill;  // Tokens a second, summed over the streams.
  Spread decode;
  Spread private_mb;  // The process's private memory, less the KV cache.
  double kv_mb = 0;
  Profile prefill_profile;  // Seconds for each run.
  Profile decode_profile;
};

Result<Startup> MeasureStartup(const BenchSetup& setup);
Result<Throughput> MeasureThroughput(const BenchSetup& setup, const Workload& workload);

}  // namespace hearth
