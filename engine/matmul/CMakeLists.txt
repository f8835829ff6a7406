hearth_library(hearth_matmul
  SOURCES expert_bank.cpp float_product.cpp matrix_attributes.cpp product.cpp
  PUBLIC hearth_kernels hearth_package)
# The simple loops here rely on the compiler's vectorizer.
target_compile_options(hearth_matmul PRIVATE $<$<CONFIG:Release>:-O3>)
