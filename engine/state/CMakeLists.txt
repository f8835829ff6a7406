hearth_library(hearth_state
  SOURCES decoder.cpp kv_sequence.cpp page_pool.cpp page_slots.cpp
  PUBLIC hearth_base)
