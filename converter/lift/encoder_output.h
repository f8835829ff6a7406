// Lifts a decoder that also attends to an encoder's output.
//
// The tracer treats the encoder output as a second per-token input, so nodes that read it become
// fused operators too. Nodes that depend only on the encoder output are then moved to a separate
// graph.
#pragma once

#include "converter/lift/tracer.h"

namespace hearth {

// Turns each attention whose keys and values come from `encoder_output` into a cross-attention, and
// drops its deferred check of the sliding window.
Lifted<void> MarkCrossAttention(Graph& lifted, ValueId encoder_output, const Probe& probe,
                                DeferredChecks& checks);

// Moves the nodes that depend only on the encoder output (the second input) out of a finished
// decoder. The returned graph computes the keys and values of each cross-attention.
Graph SplitOffCrossKv(Graph& decoder);

}  // namespace hearth
