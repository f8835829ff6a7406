hearth_library(hearth_convert_voice COLD
  SOURCES plan_voice.cpp
  PUBLIC hearth_convert_compile hearth_convert_package)
