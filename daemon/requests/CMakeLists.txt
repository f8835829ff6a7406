hearth_library(hearth_requests COLD
  SOURCES audio_requests.cpp backup_requests.cpp chat_encoding.cpp message_changes.cpp compute_requests.cpp conversation_requests.cpp
          forget_gate.cpp model_requests.cpp pictures.cpp prepare.cpp prompt.cpp service.cpp shape_answer.cpp
          working_memory.cpp
  PUBLIC hearth_backup hearth_net hearth_scheduler)
target_compile_definitions(hearth_requests PUBLIC HEARTH_VERSION="${PROJECT_VERSION}")
