hearth_test(state_test SOURCES kv_sequence_test.cpp PRIVATE hearth_state)
