// Times a model on the CPU and on a GPU, for a second or a few.
#pragma once

#include "engine/generic/ops/op_call.h"
#include "engine/model/model.h"
#include "engine/tasks/place/verdicts.h"

namespace hearth {

// The GPU wins if a usual request is clearly faster there, and decoding is hardly slower. A vision
// encoder, which has no known answers, must also agree with the CPU's. While it times something,
// it keeps the calling thread.
Result<Verdict> Race(const std::shared_ptr<const Model>& model, const OpContext& on_gpu,
                     const DecoderOptions& options, PagePool& pages);

}  // namespace hearth
