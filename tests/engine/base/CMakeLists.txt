hearth_test(base_test SOURCES base_test.cpp PRIVATE hearth_base)
