hearth_library(hearth_convert_text
  SOURCES compile_text.cpp patterns.cpp read_pipeline.cpp tokenizer_spec.cpp vocabulary.cpp
  PUBLIC hearth_base
  PRIVATE hearth_text hearth_text_format nlohmann_json::nlohmann_json)
