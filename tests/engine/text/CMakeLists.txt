hearth_test(text_model_test
  SOURCES text_model_test.cpp
  PRIVATE hearth_convert_text hearth_text)

# For the Python tests beside it.
hearth_program(text_driver
  SOURCES text_driver.cpp
  PRIVATE hearth_convert_text hearth_text hearth_json)
# Higher levels take longer to compile its JSON than they save in the tests.
target_compile_options(text_driver PRIVATE -O1)
set_target_properties(text_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
