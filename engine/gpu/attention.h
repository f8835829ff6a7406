// Attention over KV pages in the CPU's layout: a dispatch, and a row operator that joins its parts.
#pragma once

#include "engine/gpu/builder.h"
#include "engine/kernels/kv_layout.h"

namespace hearth::gpu {

// `kind` is kOwnPages or the like, and `offset` that of the layer's first slab in a page.
KvLayer DescribeLayer(uint32_t kind, const SlabLayout& slab, int heads, size_t offset);

// The task's `partials` are filled in here. Its `splits` decide the order of summing, so they must
// not depend on the step.
void AddAttention(Builder& builder, AttentionTask task, const DeviceRows& result, Address sinks);

}  // namespace hearth::gpu
