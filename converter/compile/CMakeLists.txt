hearth_library(hearth_convert_compile COLD
  SOURCES check_sources.cpp compile.cpp generic_decoder_info.cpp pipeline.cpp
  PUBLIC hearth_convert_files hearth_convert_lift hearth_convert_network hearth_convert_report)
