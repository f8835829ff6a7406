// Emits Hearth's convolutions, which take their channels last, into a graph that has them first.
#pragma once

#include "converter/network/conv_weights.h"
#include "converter/network/graph_editor.h"

namespace hearth {

struct ProductOperands {
  ValueId x;
  ValueId zero = kNone;  // Set for codes.
  ValueId scale = kNone, bias = kNone;
  bool keeps_integers = false;
};

// Defines `output` as the convolution `node` of other operands. `rank` is that of its input.
void DefineConvolution(GraphEditor& editor, ValueId output, const Node& node, int rank,
                       const ConvGeometry& geometry, const PackedWeights& weights,
                       ProductOperands operands);

// As DefineConvolution, for a product of codes and a matrix.
void DefineIntegerDense(GraphEditor& editor, ValueId output, const Node& node,
                        const ConvGeometry& geometry, const PackedWeights& weights,
                        const ProductOperands& operands);

// A nameless value for `first` with its channels last.
ValueId AddLastValue(GraphEditor& editor, ElementType type, ValueId first, int rank);

inline Attributes RankAttribute(int rank) { return {{"rank", IntAttribute(rank)}}; }

}  // namespace hearth
