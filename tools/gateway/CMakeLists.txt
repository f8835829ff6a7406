# Boost's headers take long to compile, so only this file has them, and it stays out of a batch.
set_source_files_properties(http/server.cpp PROPERTIES COMPILE_OPTIONS -DBOOST_ASIO_NO_DEPRECATED)
hearth_library(hearth_http COLD SOURCES http/message.cpp http/multipart.cpp http/server.cpp
  PUBLIC hearth_base PRIVATE Boost::headers)

hearth_program(hearth-gateway
  SOURCES access.cpp anthropic.cpp blocks.cpp caller.cpp completion.cpp embedding.cpp exchange.cpp
          main.cpp metrics.cpp ollama_models.cpp ollama_text.cpp openai/audio.cpp
          openai/completions.cpp openai/fields.cpp openai/models.cpp openai/responses.cpp
          router.cpp
  PRIVATE hearth_audio hearth_client hearth_http CLI11::CLI11 hearth_json PkgConfig::crypto ZLIB::ZLIB)
