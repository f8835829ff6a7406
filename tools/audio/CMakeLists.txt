hearth_library(hearth_audio
  SOURCES audio_file.cpp byte_source.cpp codecs.cpp wav_decoder.cpp
  PUBLIC hearth_base PRIVATE ${CMAKE_DL_LIBS})

# Programs load this module at run time: see codecs.h.
pkg_check_modules(av REQUIRED IMPORTED_TARGET libavcodec>=59.37 libavformat libavutil libswresample)
hearth_library(hearth_codecs SHARED
  SOURCES codecs/damage.cpp codecs/decoder.cpp codecs/encoder.cpp codecs/module.cpp
  PRIVATE hearth_downmix PkgConfig::av)
target_link_options(hearth_codecs PRIVATE LINKER:--exclude-libs,ALL)
add_dependencies(hearth_audio hearth_codecs)
