hearth_program(hearth-transcribe
  SOURCES audio_file.cpp main.cpp transcript.cpp
  PRIVATE hearth_base hearth_terminal CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::sndfile)
