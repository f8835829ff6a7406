# Without trapping maths the compiler may vectorize the loops over weights. No result changes.
set_source_files_properties(scale_range.cpp scale_search.cpp
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
hearth_library(hearth_convert_quantize
  SOURCES formats.cpp pack.cpp scale_range.cpp scale_search.cpp
  PUBLIC hearth_convert_graph)
