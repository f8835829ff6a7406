hearth_flatbuffer(hearth_voice_format voice.fbs)

# Apart, since the converter and the registry need no more.
hearth_library(hearth_voice COLD
  SOURCES voice.cpp
  PUBLIC hearth_base
  PRIVATE hearth_voice_format)

hearth_library(hearth_speak
  SOURCES child_process.cpp espeak.cpp phonemes.cpp punctuation.cpp sentences.cpp synthesis.cpp
  PUBLIC hearth_model hearth_voice
  PRIVATE hearth_text)
