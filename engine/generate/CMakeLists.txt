hearth_library(hearth_generate
  SOURCES batcher.cpp drafter.cpp generation.cpp logit_blocks.cpp sampler.cpp text_stream.cpp
  PUBLIC hearth_base hearth_cache hearth_text)
