// The passes that rewrite an imported graph. compile/pipeline.cpp has their order.
#pragma once

#include "converter/graph/graph.h"
#include "engine/base/result.h"

namespace hearth {

class OperatorSet;
struct OpContext;

// Replaces an If whose condition is constant with the branch that it takes.
Status FoldBranches(Graph& graph);

// Folds branches, and transposes, reshapes and casts of weights, without reading any weight.
// Evaluate (evaluate.h) folds the rest.
Status FoldViews(Graph& graph);

// Rewrites the operators that ONNX Runtime's optimizer makes into plain ones.
Status LowerOptimized(Graph& graph);

// In a decoder: fixes the sizes of states that are written as names, such as "16", and removes the
// scalar counters that only feed themselves.
Status TidyStates(Graph& graph);

// Gives a KV cache whose head size is left open that of the keys that are joined to it.
Status FixHeadSizes(Graph& graph, const OperatorSet& operators, const OpContext& context);

// ---- Only for language models. Each returns whether it changed the graph.

// Turns a product that quantizes its input to 8 bits into a float product. That quantization uses
// one scale for a whole step, so a token's result would depend on the other tokens.
Result<bool> UnroundActivations(Graph& graph);

// Turns the weights behind a DequantizeLinear into quantized matrices, before Evaluate would fold
// them to floats.
Result<bool> KeepQuantizedWeights(Graph& graph);

// ---- The fused path, around lift/lift.h

// Removes casts between float types: the fused path computes in float32, whatever the file says.
Status DropFloatCasts(Graph& graph);

// Fuses x * cos + rotate_half(x) * sin into one operator, with tables of half the width.
Status FuseRotary(Graph& graph);

// Splits a packed matrix, such as QKV, rather than its product's output, so that each part can have
// its own format.
Status SplitProducts(Graph& graph);

// Fuses SiLU from its parts, and an activation with the multiplication that gates it.
Status FuseActivations(Graph& graph);

// After the last operator that mixes tokens, computes only the rows that are sampled.
Status KeepSampledRows(Graph& graph);

// Merges equal matrices, such as a tied head and embedding, into one value. The generic path uses
// this pass too.
Status ShareMatrices(Graph& graph);

// Joins the products that have the same input and format. Runs once formats are chosen.
Status MergeProducts(Graph& graph);

// Cuts a large table that is only looked up, such as per-layer embeddings, into parts. The engine
// reads a part only when a token needs it.
Status SplitTables(Graph& graph);

// ---- The generic path, and before lifting

// Stores the constant weights of products and convolutions in panels. Reading one row from panels
// is slower, so without `all_tables` a look-up table is stored that way only if it is quantized or
// is also the output head. Without `all_convolutions`, 2-D ones are left for network/.
Status PackWeights(Graph& graph, bool all_tables, bool all_convolutions = true);

// Fuses unmasked attention into one operator. Every input's shape must be fixed. With `may_round`,
// the operator may compute in 16 bits.
Status FuseAttention(Graph& graph, bool may_round);

// Turns convolutions along one axis, transposed ones too, into hearth.Conv1d, and joins a LeakyRelu
// before each and the additions after it. Runs once formats are chosen, and keeps dead nodes as
// FusePatterns does.
Status FuseConv1d(Graph& graph);

// Fuses norms and activations from their parts, and a product with its bias. The replaced nodes
// stay in the graph as dead nodes, for `hearth run --dump`.
Status FusePatterns(Graph& graph);

}  // namespace hearth
