hearth_library(hearth_cache
  SOURCES kv_sequence.cpp page_pool.cpp page_slots.cpp
  PUBLIC hearth_base)
