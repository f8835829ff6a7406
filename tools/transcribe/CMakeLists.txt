hearth_library(hearth_transcript SOURCES transcript.cpp PUBLIC hearth_client hearth_json)

hearth_program(hearth-transcribe COLD
  SOURCES destination.cpp main.cpp
  PRIVATE hearth_audio hearth_terminal hearth_transcript CLI11::CLI11)
