hearth_library(hearth_convert_text COLD
  SOURCES compile_text.cpp generation_config.cpp named_tokens.cpp patterns.cpp read_pipeline.cpp
          sentence_config.cpp settings.cpp tokenizer_choice.cpp tokenizer_class.cpp
          tokenizer_spec.cpp vocabulary.cpp whisper_languages.cpp
  PUBLIC hearth_convert_files
  PRIVATE hearth_generate hearth_text hearth_text_format)
