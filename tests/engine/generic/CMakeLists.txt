hearth_test(generic_test SOURCES arena_test.cpp PRIVATE hearth_generic)
