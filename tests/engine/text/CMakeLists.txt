hearth_test(text_model_test
  SOURCES text_model_test.cpp
  PRIVATE hearth_convert_text hearth_text)

# For the Python tests beside it.
hearth_program(text_driver
  SOURCES text_driver.cpp
  PRIVATE hearth_convert_text hearth_text nlohmann_json::nlohmann_json)
target_compile_options(text_driver PRIVATE -O0)
set_target_properties(text_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
