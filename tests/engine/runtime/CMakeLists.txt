hearth_test(runtime_test
  SOURCES executor_test.cpp memory_plan_test.cpp package_test.cpp
  PRIVATE hearth_converter)
