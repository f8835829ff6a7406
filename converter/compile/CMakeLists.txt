hearth_library(hearth_convert_compile
  SOURCES compile.cpp generic_decoder_info.cpp
  PUBLIC hearth_convert_files hearth_convert_lift hearth_convert_report)
