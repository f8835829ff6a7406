# Who gets memory and time. It knows no model, socket or file, so tests can simulate it.
hearth_library(hearth_policy
  SOURCES admission.cpp dispatcher.cpp preparation_queue.cpp
  PUBLIC hearth_daemon_base)
