# Boost's headers take long to compile, so only this file has them, and it stays out of a batch.
set_source_files_properties(http/server.cpp PROPERTIES COMPILE_OPTIONS -DBOOST_ASIO_NO_DEPRECATED)
hearth_library(hearth_http COLD SOURCES http/message.cpp http/multipart.cpp http/server.cpp
  PUBLIC hearth_base PRIVATE Boost::headers)

hearth_program(hearth-gateway
  SOURCES access.cpp anthropic.cpp base64.cpp blocks.cpp completion.cpp embedding.cpp exchange.cpp
          main.cpp metrics.cpp ollama_models.cpp ollama_text.cpp openai/audio.cpp
          openai/completions.cpp openai/fields.cpp openai/models.cpp openai/responses.cpp
          openai/speech.cpp pictures.cpp rerank.cpp router.cpp
  PRIVATE hearth_audio hearth_http hearth_pictures hearth_serving hearth_transcript CLI11::CLI11
          PkgConfig::crypto ZLIB::ZLIB)
