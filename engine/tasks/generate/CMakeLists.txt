add_subdirectory(chat)
add_subdirectory(constraint)

hearth_library(hearth_generate
  SOURCES batcher.cpp draft_state.cpp generation.cpp guided_decoding.cpp
          logit_blocks.cpp logit_processor.cpp model_drafter.cpp ngram_drafter.cpp sampler.cpp
          speculation_policy.cpp text_stream.cpp
  PUBLIC hearth_chat hearth_state)
