hearth_library(hearth_state
  SOURCES decoder.cpp kv_sequence.cpp page_pool.cpp page_slots.cpp sequence_layout.cpp
  PUBLIC hearth_base)
