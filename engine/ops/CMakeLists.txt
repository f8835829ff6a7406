hearth_library(hearth_ops
  SOURCES elementwise.cpp float_product.cpp gather.cpp linear.cpp node_reader.cpp norm.cpp
          operators.cpp paged_attention.cpp refine_largest.cpp rotary.cpp
  PUBLIC hearth_cache hearth_kernels hearth_package)
# The simple loops here rely on the compiler's vectorizer.
target_compile_options(hearth_ops PRIVATE $<$<CONFIG:Release>:-O3>)
