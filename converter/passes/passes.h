// The passes that rewrite an imported graph. compile/pipeline.cpp has their order.
#pragma once

#include "converter/graph/graph.h"
#include "engine/base/result.h"

namespace hearth {

// Leaves of an If whose condition is a constant only the branch that it takes.
Status FoldBranches(Graph& graph);

// Folds transposes, reshapes and casts of weights without reading them, and branches.
// evaluate.h folds the rest.
Status FoldViews(Graph& graph);

// ---- Only for language models. Each gives whether it changed the graph.

// Makes a product that rounds its input to bytes one of floats. Such rounding has one scale for a
// whole step, so that a token's result would depend on the others.
Result<bool> UnroundActivations(Graph& graph);

// Makes matrices of weights behind a DequantizeLinear, before evaluate.h would fold it to floats.
Result<bool> KeepQuantizedWeights(Graph& graph);

// ---- The fused path, around lift/lift.h

// It computes in float32, whatever the file says.
Status DropFloatCasts(Graph& graph);

// x * cos + rotate_half(x) * sin, as one operator with tables of half the width.
Status FuseRotary(Graph& graph);

// Cuts a packed matrix, such as QKV, instead of its product, so each part can have its own format.
Status SplitProducts(Graph& graph);

// SiLU from its parts, and an activation with the product that gates it.
Status FuseActivations(Graph& graph);

// From the last attention on, computes only the rows that are sampled.
Status KeepSampledRows(Graph& graph);

// Makes equal matrices one value, as a tied head and embedding are. The generic path uses it too.
Status ShareMatrices(Graph& graph);

// Joins the products that have the same input and format. Runs once formats are chosen.
Status MergeProducts(Graph& graph);

// ---- The generic path, and before lifting

// Products and convolutions with constant weights get them in panels. A row is slower to read from
// those, so without `all_tables` a look-up gets them only if they are quantized, or a head too.
Status PackWeights(Graph& graph, bool all_tables);

// Attention with no mask, as one operator. Every input's shape must be fixed.
Status FuseAttention(Graph& graph);

// Norms and activations from their parts, and a product with its bias. The parts stay, dead,
// for `hearth run --dump`.
Status FusePatterns(Graph& graph);

}  // namespace hearth
