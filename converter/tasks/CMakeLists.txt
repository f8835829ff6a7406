hearth_library(hearth_convert_tasks COLD
  SOURCES encoder_decoder.cpp gpu_parts.cpp image_input.cpp picture_files.cpp picture_graphs.cpp
          plan_graphs.cpp speech_files.cpp speech_graphs.cpp text_encoders.cpp
  PUBLIC hearth_convert_compile hearth_convert_package hearth_convert_text
  PRIVATE hearth_convert_voice hearth_embed hearth_fused_vulkan)
