// Inputs that a graph is likely to take, for inferring shapes and for `--verify`.
#pragma once

#include <map>

#include "converter/graph/graph.h"

namespace hearth {

// Long enough to survive the five halvings of an image classifier.
inline constexpr int64_t kSampleLength = 32;

// For each input whose rank is declared. An open first axis is a batch of one, a decoder's past is
// empty, and any other open axis has `length`.
std::map<ValueId, Shape> SampleShapes(const Graph& graph, int64_t length = kSampleLength);

// Seeded. Floats are from 0 to 1, which logarithms and roots take too. Integers are ids if they
// index a table, positions if they turn a rotary embedding, and else ones, as a mask is.
Result<Tensor> SampleInput(const Graph& graph, ValueId input, const Shape& shape,
                           const TensorMemory& memory);

}  // namespace hearth
