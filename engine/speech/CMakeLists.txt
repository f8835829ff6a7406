hearth_library(hearth_downmix SOURCES downmix.cpp PUBLIC hearth_base)

hearth_library(hearth_speech
  SOURCES features.cpp fused_window_decoder.cpp graph_window_decoder.cpp loudness.cpp
          resampler.cpp segments.cpp token_chooser.cpp transcription.cpp window.cpp
          window_decoder.cpp
  PUBLIC hearth_generate hearth_runtime
  PRIVATE hearth_downmix PkgConfig::kissfft PkgConfig::soxr)
