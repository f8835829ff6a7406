set(suites attention_test.cpp conv1d_test.cpp float_product_test.cpp network_test.cpp
           product_test.cpp recurrence_test.cpp rotated_product_test.cpp rowwise_test.cpp)
hearth_test(kernels_test SOURCES ${suites} sets_${CMAKE_SYSTEM_PROCESSOR}.cpp PRIVATE hearth_kernels)
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()

hearth_library(emulated_vnni SOURCES emulated_vnni.cpp PUBLIC hearth_kernels)
target_compile_options(emulated_vnni PRIVATE -O1 -Wno-psabi -mavx2 -mfma -mf16c)
target_link_libraries(kernels_test PRIVATE emulated_vnni)

# Sanitizers do not run under an emulator.
if(CMAKE_BUILD_TYPE STREQUAL Sanitize)
  return()
endif()
find_program(QEMU_X86_64 qemu-x86_64 REQUIRED)
add_test(NAME kernels_test_without_avx2
  COMMAND ${QEMU_X86_64} -cpu Nehalem $<TARGET_FILE:kernels_test> --gtest_brief=1)
include(cross_aarch64.cmake)
