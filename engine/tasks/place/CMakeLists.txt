hearth_library(hearth_place
  SOURCES placement.cpp race.cpp tool_device.cpp verdicts.cpp
  PUBLIC hearth_check hearth_gpu)
