# Apart, since clients that decode audio files link it too.
hearth_library(hearth_downmix SOURCES downmix.cpp PUBLIC hearth_base)

hearth_library(hearth_transcribe
  SOURCES alignment.cpp audio_window.cpp features.cpp loudness.cpp resampler.cpp segments.cpp
          token_rules.cpp transcription.cpp words.cpp
  PUBLIC hearth_generate hearth_model
  PRIVATE hearth_downmix PkgConfig::kissfft PkgConfig::soxr)
