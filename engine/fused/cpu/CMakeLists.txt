hearth_library(hearth_fused
  SOURCES adapter.cpp causal_conv.cpp cross_kv.cpp elementwise.cpp experts.cpp fused_decoder.cpp
          gather.cpp groups.cpp linear.cpp linear_attention.cpp norm.cpp paged_attention.cpp
          refine_largest.cpp rotary.cpp
  PUBLIC hearth_fused_plan)
# The simple loops here rely on the compiler's vectorizer.
target_compile_options(hearth_fused PRIVATE $<$<CONFIG:Release>:-O3>)
