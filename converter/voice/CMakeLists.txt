hearth_library(hearth_convert_voice COLD
  SOURCES kokoro.cpp piper.cpp plan_voice.cpp
  PUBLIC hearth_convert_compile hearth_convert_package
  PRIVATE hearth_text hearth_voice)
