hearth_program(fuzzer
  SOURCES backup_target.cpp main.cpp model_targets.cpp protocol_target.cpp task_targets.cpp
          text_targets.cpp tool_targets.cpp wire_mutator.cpp
  PRIVATE hearth_backup hearth_convert_adapter hearth_convert_checkpoint hearth_convert_text
          hearth_check hearth_daemon hearth_generate hearth_http PkgConfig::xxhash
          hearth_audio hearth_pictures hearth_speak hearth_wyoming_events)
set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_options(fuzzer PRIVATE -O0)
if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  target_compile_definitions(fuzzer PRIVATE HEARTH_LIBFUZZER)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
