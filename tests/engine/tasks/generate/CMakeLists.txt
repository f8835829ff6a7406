hearth_test(generate_test
  SOURCES answer_parser_test.cpp generation_test.cpp model_drafter_test.cpp sampler_test.cpp
          text_stream_test.cpp
  PRIVATE hearth_generate hearth_convert_text ${RAPIDCHECK_LIBRARY})

hearth_program(constraint_check COLD SOURCES constraint_check.cpp PRIVATE hearth_generate hearth_convert_text)
set_target_properties(constraint_check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
