hearth_library(hearth_see
  SOURCES resize.cpp tile_encoder.cpp tiling.cpp
  PUBLIC hearth_generate hearth_model)
# The resizing loops rely on the compiler's vectorizer.
target_compile_options(hearth_see PRIVATE $<$<CONFIG:Release>:-O3>)
