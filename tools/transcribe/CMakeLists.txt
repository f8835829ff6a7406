pkg_check_modules(mpg123 REQUIRED IMPORTED_TARGET libmpg123)
pkg_check_modules(ogg REQUIRED IMPORTED_TARGET ogg)

hearth_library(hearth_audio
  SOURCES audio_file.cpp format_keeper.cpp mp3_decoder.cpp ogg_decoder.cpp pipe.cpp
          sndfile_decoder.cpp transcript.cpp
  PUBLIC hearth_base hearth_client
  PRIVATE hearth_downmix hearth_json PkgConfig::mpg123 PkgConfig::ogg
          PkgConfig::sndfile PkgConfig::soxr)

hearth_program(hearth-transcribe COLD
  SOURCES destination.cpp main.cpp
  PRIVATE hearth_audio hearth_terminal CLI11::CLI11)
