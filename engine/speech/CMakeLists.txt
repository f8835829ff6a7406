hearth_library(hearth_speech
  SOURCES features.cpp fused_window_decoder.cpp graph_window_decoder.cpp loudness.cpp
          resampler.cpp segments.cpp token_chooser.cpp transcription.cpp window.cpp
          window_decoder.cpp
  PUBLIC hearth_runtime
  PRIVATE hearth_generate PkgConfig::kissfft PkgConfig::soxr)
