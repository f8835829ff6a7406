# Without trapping maths the compiler may vectorize the loops over weights. No result changes.
set_source_files_properties(constant.cpp
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
hearth_library(hearth_convert_graph
  SOURCES constant.cpp describe.cpp graph.cpp kv_state.cpp matrix.cpp rewriter.cpp sample_inputs.cpp
  PUBLIC hearth_generic)
