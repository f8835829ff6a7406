#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/generic/ops/op_call.h"
#include "engine/model/model.h"

namespace hearth {

// Whether RunModel runs a fused decoder for this `graph`.
bool NamesFusedDecoder(const Model& model, std::string_view graph);

// Runs any package once, and blocks. A fused decoder needs only its token ids, as [batch, length],
// and returns the logits of every position. `graph` may be empty unless the package has several.
Result<std::vector<NamedTensor>> RunModel(const std::shared_ptr<const Model>& model,
                                          std::string_view graph, const OpContext& context,
                                          std::span<const NamedTensor> inputs,
                                          const ValueObserver& observer = nullptr);

}  // namespace hearth
