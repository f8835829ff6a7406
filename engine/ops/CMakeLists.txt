hearth_library(hearth_ops
  SOURCES elementwise.cpp expert_bank.cpp experts.cpp float_product.cpp gather.cpp linear.cpp
          matrix_attributes.cpp node_reader.cpp norm.cpp operators.cpp paged_attention.cpp
          refine_largest.cpp rotary.cpp
  PUBLIC hearth_cache hearth_kernels hearth_package)
# The simple loops here rely on the compiler's vectorizer.
target_compile_options(hearth_ops PRIVATE $<$<CONFIG:Release>:-O3>)

hearth_library(hearth_onnx_ops
  SOURCES custom/library.cpp onnx/attend.cpp
          onnx/attention.cpp onnx/binary.cpp onnx/branch.cpp onnx/cast.cpp onnx/checked_node.cpp
          onnx/contrib_attention.cpp onnx/conv.cpp onnx/einsum.cpp onnx/gather.cpp onnx/generate.cpp
          onnx/indices.cpp onnx/matmul.cpp onnx/norm.cpp onnx/op_call.cpp onnx/operator_set.cpp
          onnx/packed.cpp onnx/pool.cpp onnx/quantize.cpp onnx/rearrange.cpp onnx/recurrent.cpp
          onnx/reduce.cpp onnx/reshape.cpp onnx/resize.cpp onnx/rotary.cpp onnx/scan.cpp
          onnx/scatter.cpp onnx/signal.cpp onnx/softmax.cpp onnx/strides.cpp onnx/unary.cpp
          onnx/window.cpp
  PUBLIC hearth_ops hearth_tensor
  # The distribution's oneDNN uses GCC's OpenMP, whichever compiler builds Hearth.
  PRIVATE ${CMAKE_DL_LIBS} ${DNNL_LIBRARY} gomp)
# Named, it also vectorizes loops of any length, as -O3 would, without that level's build time.
target_compile_options(hearth_onnx_ops PRIVATE $<$<CONFIG:Release>:-ftree-vectorize>)

hearth_library(hearth_example_ops SHARED SOURCES custom/example.c PRIVATE m)
