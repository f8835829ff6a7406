hearth_flatbuffer(hearth_text_format text.fbs)

hearth_library(hearth_text
  SOURCES
    added_tokens.cpp bpe.cpp character_map.cpp chat_template.cpp detokenizer.cpp regex.cpp
    space_cleaner.cpp text_model.cpp text_steps.cpp token_codes.cpp tokenizer.cpp unicode.cpp
    unigram.cpp word_pieces.cpp
    jinja/access.cpp jinja/arithmetic.cpp jinja/budget.cpp jinja/builtins.cpp jinja/evaluate.cpp
    jinja/expression_parser.cpp jinja/from_json.cpp jinja/functions.cpp jinja/interpreter.cpp
    jinja/lexer.cpp jinja/methods.cpp jinja/predicates.cpp jinja/print.cpp
    jinja/scalar_filters.cpp jinja/sequence_filters.cpp jinja/strings.cpp jinja/template.cpp
    jinja/value.cpp
  PUBLIC hearth_base
  PRIVATE hearth_text_format nlohmann_json::nlohmann_json PkgConfig::pcre2 PkgConfig::utf8proc)
