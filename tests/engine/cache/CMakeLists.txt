hearth_test(cache_test SOURCES kv_sequence_test.cpp PRIVATE hearth_cache)
