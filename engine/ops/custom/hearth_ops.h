// The interface of a library of custom operators. It is C, and needs no other file of Hearth's.
//
//   static const char* negate(const hearth_op_call* call) {
//     const hearth_op_tensor* x = &call->inputs[0];
//     float* y = call->make_output(call, 0, x->type, x->rank, x->shape);
//     if (y != NULL) { ... }
//     return NULL;
//   }
//
//   const hearth_op_library* hearth_operators(void) {
//     static const hearth_op kOps[] = {{"com.example", "Negate", negate}};
//     static const hearth_op_library kLibrary = {HEARTH_OPS_VERSION, 1, kOps};
//     return &kLibrary;
//   }
//
// An operator checks its own operands. It runs on one thread, inside the calling process, and must
// keep no pointer past its call. Later versions only add fields at the end of hearth_op_call, and
// go on loading libraries that were built for earlier ones.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HEARTH_OPS_VERSION 1

// ONNX's numbers. Half floats arrive as HEARTH_OP_FLOAT32, and a bool is a byte, 0 or 1.
enum {
  HEARTH_OP_ABSENT = 0,  // An optional input that is left out.
  HEARTH_OP_FLOAT32 = 1,
  HEARTH_OP_UINT8 = 2,
  HEARTH_OP_INT8 = 3,
  HEARTH_OP_UINT16 = 4,
  HEARTH_OP_INT16 = 5,
  HEARTH_OP_INT32 = 6,
  HEARTH_OP_INT64 = 7,
  HEARTH_OP_BOOL = 9,
  HEARTH_OP_FLOAT64 = 11,
  HEARTH_OP_UINT32 = 12,
  HEARTH_OP_UINT64 = 13
};

typedef struct hearth_op_tensor {
  int32_t type;
  size_t rank;
  const int64_t* shape;
  size_t size;  // In elements.
  // Row-major. NULL if the tensor is empty, and may be NULL if `shapes_only` is set.
  const void* data;
} hearth_op_tensor;

// One of the three pointers is set, unless a list is empty. A number is a list of one.
typedef struct hearth_op_attribute {
  const char* name;
  size_t count;
  const int64_t* ints;
  const float* floats;
  const char* text;
} hearth_op_attribute;

typedef struct hearth_op_call hearth_op_call;
struct hearth_op_call {
  const hearth_op_tensor* inputs;
  size_t input_count;
  const hearth_op_attribute* attributes;
  size_t attribute_count;
  size_t output_count;
  int32_t opset;  // Of the operator's domain.

  // Set when the converter only wants the outputs' types and shapes. An operator that cannot
  // determine them without the elements makes no output.
  int32_t shapes_only;

  // Returns the output's elements to fill. Returns NULL if there is nothing to fill: the output is
  // empty, only shapes are wanted, or it could not be allocated, which Hearth then reports.
  void* (*make_output)(const hearth_op_call* call, size_t index, int32_t type, size_t rank,
                       const int64_t* shape);
  void* host;  // Private to Hearth.
};

typedef struct hearth_op {
  const char* domain;
  const char* name;
  // Returns NULL on success, or an error message. The message must stay valid until the operator's
  // next call on this thread.
  const char* (*run)(const hearth_op_call* call);
} hearth_op;

typedef struct hearth_op_library {
  uint32_t version;  // HEARTH_OPS_VERSION
  size_t count;
  const hearth_op* operators;
} hearth_op_library;

// What a library exports.
__attribute__((visibility("default"))) const hearth_op_library* hearth_operators(void);

#ifdef __cplusplus
}
#endif
