hearth_library(hearth_runtime
  SOURCES executor.cpp memory_plan.cpp model.cpp program.cpp
  PUBLIC hearth_cache hearth_ops hearth_package hearth_text)
