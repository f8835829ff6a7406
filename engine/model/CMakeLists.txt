hearth_library(hearth_model
  SOURCES create_decoder.cpp generic_decoder.cpp generic_speech_decoder.cpp model.cpp run_model.cpp
          source_encoder.cpp speech_decoder.cpp speech_model.cpp
  PUBLIC hearth_fused hearth_fused_vulkan hearth_generic hearth_text)
