# Apart, since clients that decode audio files link it too.
hearth_library(hearth_downmix SOURCES downmix.cpp PUBLIC hearth_base)

hearth_library(hearth_transcribe
  SOURCES audio_window.cpp features.cpp fused_window_decoder.cpp generic_window_decoder.cpp
          loudness.cpp resampler.cpp segments.cpp token_chooser.cpp transcription.cpp
          window_decoder.cpp
  PUBLIC hearth_generate hearth_model
  PRIVATE hearth_downmix PkgConfig::kissfft PkgConfig::soxr)
