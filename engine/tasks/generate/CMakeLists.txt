hearth_library(hearth_generate
  SOURCES answer_parser.cpp batcher.cpp draft_state.cpp generation.cpp guided_decoding.cpp
          logit_blocks.cpp logit_processor.cpp model_drafter.cpp ngram_drafter.cpp sampler.cpp
          speculation_policy.cpp text_stream.cpp tool_set.cpp
          constraint/grammar.cpp constraint/json_schema.cpp constraint/json_syntax.cpp
          constraint/matcher.cpp constraint/numbers.cpp
  PUBLIC hearth_state hearth_text hearth_json)
