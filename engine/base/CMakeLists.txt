hearth_library(hearth_base
  SOURCES file.cpp log.cpp memory.cpp thread_pool.cpp
  PUBLIC fmt::fmt tl::expected Threads::Threads)
