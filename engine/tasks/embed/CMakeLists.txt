hearth_library(hearth_embed
  SOURCES embedder.cpp text_encoder.cpp
  PUBLIC hearth_model)
