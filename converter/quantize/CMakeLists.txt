# Without trapping maths the compiler may vectorize the loops over weights. No result changes.
set_source_files_properties(level_search.cpp pack_rotated.cpp scale_range.cpp scale_search.cpp
  symmetric_matrix.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
hearth_library(hearth_convert_quantize
  SOURCES formats.cpp level_search.cpp pack.cpp pack_rotated.cpp scale_range.cpp scale_search.cpp
          symmetric_matrix.cpp
  PUBLIC hearth_convert_graph)
