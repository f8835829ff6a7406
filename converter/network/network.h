// The passes for convolutional and 8-bit networks. compile/pipeline.cpp has their order.
#pragma once

#include <set>

#include "converter/graph/graph.h"
#include "converter/network/conv_weights.h"
#include "engine/generic/ops/operator_set.h"

namespace hearth {

// Rewrites the operators of a QOperator file in QDQ form, and takes apart ONNX Runtime's fused
// integer products.
Status LowerQLinear(Graph& graph, const OperatorSet& operators);

// The outputs of every DequantizeLinear. Evaluate must leave them unfolded until it has given
// IntegerOperands the types and constants to judge by.
std::set<ValueId> DequantizedValues(const Graph& graph);

// The dequantized constants that meet quantized activations, and so are to stay integers.
std::set<ValueId> IntegerOperands(const Graph& graph);

// Fuses HardSwish from the parts that exporters write before opset 14.
Status FuseHardSwish(Graph& graph);

// Runs the four passes below. Each value of the source keeps a node that makes it, if only a dead
// one, for `hearth run --dump`.
Status CompileNetwork(Graph& graph, const OperatorSet& operators, const OpContext& context,
                      WeightCache& cache);

// Moves what lies between a DequantizeLinear and a QuantizeLinear onto unsigned codes, and gives
// products of quantized operands to the integer kernels.
Status UseIntegers(Graph& graph, const OperatorSet& operators, const OpContext& context,
                   WeightCache& cache);

// Turns 2-D convolutions with constant float weights into hearth.Conv2d.
Status LowerConvolutions(Graph& graph, WeightCache& cache);

// The passes above put each convolution between two changes of layout. This one moves each change
// back past the nodes that can work with the channels last, until it meets its inverse.
Status MoveChannels(Graph& graph, const OpContext& context);

// Joins scales, biases, batch norms, residual additions, activations and rounding to the
// convolution or pool before them.
Status FuseEpilogues(Graph& graph);

}  // namespace hearth
