hearth_test(package_test SOURCES package_test.cpp PRIVATE hearth_converter)
