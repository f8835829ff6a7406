find_package(Vulkan REQUIRED)
hearth_library(hearth_test_layer SHARED COLD SOURCES test_layer.cpp PRIVATE Vulkan::Headers)
set(layers ${PROJECT_BINARY_DIR}/tests/layers)
file(GENERATE OUTPUT ${layers}/test_layer.json CONTENT [[{
  "file_format_version": "1.2.0",
  "layer": {
    "name": "VK_LAYER_HEARTH_test",
    "type": "GLOBAL",
    "library_path": "$<TARGET_FILE:hearth_test_layer>",
    "api_version": "1.3.0",
    "implementation_version": "1",
    "description": "Lowers limits and injects faults"
  }
}]])

hearth_test(gpu_test
  SOURCES attention_test.cpp logits_test.cpp offload_test.cpp placement_test.cpp product_test.cpp
          rig.cpp rows_test.cpp state_test.cpp
  PRIVATE hearth_place)
add_dependencies(gpu_test hearth_test_layer)
target_compile_definitions(gpu_test PRIVATE HEARTH_TEST_LAYERS="${layers}")
# The validation layers report on standard output.
set_tests_properties(gpu_test PROPERTIES FAIL_REGULAR_EXPRESSION "Validation (Error|Warning)")
# They and the driver leak.
set_tests_properties(gpu_test PROPERTIES ENVIRONMENT LSAN_OPTIONS=detect_leaks=0)
