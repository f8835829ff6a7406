hearth_library(hearth_convert_package COLD
  SOURCES package_plan.cpp
  PUBLIC hearth_convert_quantize)
