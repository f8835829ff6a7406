hearth_test(transcribe_test SOURCES segments_test.cpp PRIVATE hearth_transcribe)

# tests/speech compares its output with transformers'.
hearth_program(features_driver SOURCES features_driver.cpp PRIVATE hearth_transcribe)
set_target_properties(features_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
