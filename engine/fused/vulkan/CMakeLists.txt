hearth_library(hearth_fused_vulkan
  SOURCES gpu_cross_kv.cpp gpu_decoder.cpp lower.cpp step_summary.cpp
  PUBLIC hearth_fused_plan hearth_gpu)
