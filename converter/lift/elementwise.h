// Emits arithmetic on views. Each result has its operand's shape.
#pragma once

#include "converter/lift/tracer.h"

namespace hearth {

Result<View> Negated(const Tracer& tracer, const View& x);
// To the shape of the node's first output.
Result<View> Broadcasted(const Tracer& tracer, const View& x);
// The same elements, with the factor applied.
Result<View> Settled(Tracer& tracer, const View& x);

// `function` is as in the attribute of a fused Activation.
Result<View> Activated(Tracer& tracer, const View& x, const char* function);

// `op` is a binary fused operator. Its second operand is broadcast to the shape of `x`.
Result<View> CombineViews(Tracer& tracer, std::string_view op, const View& x, const View& y);
Result<View> CombineWithConstant(Tracer& tracer, std::string_view op, const View& x,
                                 const Tensor& floats);
Result<View> CombineWithNumber(Tracer& tracer, std::string_view op, const View& x, float number);
// With the node's input of that index, whatever kind of value that is.
Result<View> CombineWithInput(Tracer& tracer, std::string_view op, const View& x, size_t input);
// Returns `x` if the node lacks that input.
Result<View> WithBias(Tracer& tracer, const View& x, size_t input);

}  // namespace hearth
