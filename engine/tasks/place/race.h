// Runs a model on the CPU and on a GPU, side by side, for a second or a few.
#pragma once

#include "engine/generic/ops/op_call.h"
#include "engine/model/model.h"
#include "engine/tasks/place/verdicts.h"

namespace hearth {

// Known answers are of a few tokens. This takes a prompt that is long enough for the shaders that
// prefill, and then a token, with the KV type that is in use.
Status CompareWithCpu(const std::shared_ptr<const Model>& model, const OpContext& on_gpu,
                      const DecoderOptions& options, PagePool& pages);

// In seconds: for each token of an answer and of a prompt, and for a picture or a window of audio.
struct Timings {
  double decode = 0;
  double prefill = 0;
  double encode = 0;
};

// The GPU wins if a usual request is clearly faster there, and decoding is hardly slower.
Verdict Judge(const Timings& cpu, const Timings& gpu);

// A vision encoder, which has no known answers, must also agree with the CPU's. While this times
// something, it keeps the calling thread.
Result<Verdict> Race(const std::shared_ptr<const Model>& model, const OpContext& on_gpu,
                     const DecoderOptions& options, PagePool& pages);

}  // namespace hearth
