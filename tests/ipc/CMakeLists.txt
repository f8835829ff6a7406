hearth_test(ipc_test
  SOURCES framing_test.cpp locations_test.cpp
  PRIVATE hearth_ipc)

# An app that uses libhearth. tests/e2e runs it against a daemon.
hearth_program(c_client_check SOURCES c_client_check.c PRIVATE hearth_client Threads::Threads)
set_target_properties(c_client_check PROPERTIES
  C_STANDARD 11
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_options(c_client_check PRIVATE -Wpedantic)

hearth_program(speech_client_check SOURCES speech_client_check.c PRIVATE hearth_client)
set_target_properties(speech_client_check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

hearth_program(run_client_check SOURCES run_client_check.cpp PRIVATE hearth_client)
set_target_properties(run_client_check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

hearth_program(wait_client_check SOURCES wait_client_check.c PRIVATE hearth_client Threads::Threads)
set_target_properties(wait_client_check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
