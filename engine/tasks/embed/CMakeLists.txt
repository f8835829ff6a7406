hearth_library(hearth_embed
  SOURCES embedder.cpp
  PUBLIC hearth_model)
