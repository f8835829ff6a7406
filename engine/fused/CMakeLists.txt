hearth_library(hearth_fused
  SOURCES plan/memory_plan.cpp plan/page_layout.cpp cpu/adapter.cpp cpu/causal_conv.cpp
          cpu/cross_kv.cpp cpu/elementwise.cpp
          cpu/embed.cpp cpu/experts.cpp cpu/fused_decoder.cpp cpu/fused_program.cpp cpu/gather.cpp
          cpu/groups.cpp cpu/linear.cpp cpu/linear_attention.cpp cpu/node_reader.cpp cpu/norm.cpp
          cpu/operators.cpp cpu/paged_attention.cpp cpu/refine_largest.cpp cpu/rotary.cpp
  PUBLIC hearth_matmul hearth_state)
# The simple loops here rely on the compiler's vectorizer.
target_compile_options(hearth_fused PRIVATE $<$<CONFIG:Release>:-O3>)
