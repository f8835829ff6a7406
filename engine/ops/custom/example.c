// An example of a custom operator. com.example.Snake is the activation of neural vocoders:
// y = x + sin(alpha * x)^2 / alpha.
//
//   cc -O2 -shared -fPIC example.c -lm -o libhearth_example_ops.so
#include <math.h>
#include <string.h>

#include "hearth_ops.h"

static const char* Snake(const hearth_op_call* call) {
  if (call->input_count != 1 || call->inputs[0].type != HEARTH_OP_FLOAT32) {
    return "it takes one tensor of floats";
  }
  float alpha = 1;
  for (size_t i = 0; i < call->attribute_count; ++i) {
    const hearth_op_attribute* attribute = &call->attributes[i];
    if (strcmp(attribute->name, "alpha") != 0 || attribute->floats == NULL) {
      return "its only attribute is the float alpha";
    }
    alpha = attribute->floats[0];
  }

  const hearth_op_tensor* input = &call->inputs[0];
  const float* x = input->data;
  float* y = call->make_output(call, 0, input->type, input->rank, input->shape);
  for (size_t i = 0; y != NULL && i < input->size; ++i) {
    const float wave = sinf(alpha * x[i]);
    y[i] = x[i] + wave * wave / alpha;
  }
  return NULL;
}

const hearth_op_library* hearth_operators(void) {
  static const hearth_op kOperators[] = {{"com.example", "Snake", Snake}};
  static const hearth_op_library kLibrary = {HEARTH_OPS_VERSION, 1, kOperators};
  return &kLibrary;
}
