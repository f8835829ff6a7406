// The passes that take an imported decoder to the fused path, in the order in which they run.
#pragma once

#include "converter/graph/graph.h"
#include "engine/base/result.h"

namespace hearth {

// Folds transposes and reshapes of constants, and drops casts between float types: Hearth
// computes in float32 whatever the file says.
Status FoldConstants(Graph& graph);

// Keeps only what the logits need, and rewrites it as operators on rows, with paged attention.
// Afterwards the graph has one input, the tokens, and one output. A failure lists every node that
// stands in the way.
Status LiftDecoder(Graph& graph);

// Cuts a packed matrix, such as QKV, instead of its product, so each part can have its own format.
Status SplitProducts(Graph& graph);

// SiLU from its parts, and an activation with the product that gates it.
Status FuseActivations(Graph& graph);

// From the last attention on, computes only the rows that are sampled.
Status KeepSampledRows(Graph& graph);

// Makes equal matrices one value, as a tied head and embedding are.
Status ShareMatrices(Graph& graph);

// Joins the products that have the same input and format. Runs once formats are chosen.
Status MergeProducts(Graph& graph);

}  // namespace hearth
