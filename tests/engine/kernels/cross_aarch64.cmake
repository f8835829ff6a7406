# The same tester for Arm, cross-compiled and run under qemu. The kernels need no library, so plain
# commands do, without an Arm copy of every dependency.

find_program(ARM_CXX aarch64-linux-gnu-g++ REQUIRED)
find_program(QEMU_AARCH64 qemu-aarch64 REQUIRED)
find_path(GTEST_SOURCES src/gtest-all.cc PATHS /usr/src/googletest/googletest REQUIRED)

set(flags -std=c++20 -ffp-contract=off -DFMT_HEADER_ONLY -Wall -Wextra
    -Wno-missing-field-initializers -Wno-psabi -I${PROJECT_BINARY_DIR}/layers/engine
    -I${PROJECT_BINARY_DIR}/layers/tests -isystem ${GTEST_SOURCES})
set(objects)
set(stamps)

# cross_compile([TIDY] SOURCE FLAGS...). TIDY is for a file that the native build never checks.
function(cross_compile)
  cmake_parse_arguments(PARSE_ARGV 0 arg TIDY "" "")
  list(POP_FRONT arg_UNPARSED_ARGUMENTS source)
  cmake_path(GET source STEM stem)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/arm_${stem}.o)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${ARM_CXX} ${flags} ${arg_UNPARSED_ARGUMENTS}
            @${werror_file} -MD -MF ${object}.d -c ${source}
            -o ${object}
    DEPENDS ${source}
    DEPFILE ${object}.d
    VERBATIM)
  set(objects ${objects} ${object} PARENT_SCOPE)
  if(arg_TIDY)
    add_custom_command(
      OUTPUT ${object}.tidy
      COMMAND ${CLANG_TIDY} --quiet ${source} -- --target=aarch64-linux-gnu
              -fno-caret-diagnostics -Wno-ignored-optimization-argument
              ${flags} ${arg_UNPARSED_ARGUMENTS}
      COMMAND ${CMAKE_COMMAND} -E touch ${object}.tidy
      DEPENDS ${object} ${PROJECT_SOURCE_DIR}/.clang-tidy
      VERBATIM)
    set(stamps ${stamps} ${object}.tidy PARENT_SCOPE)
  endif()
endfunction()

set(neon -O3 ${HEARTH_NEON_TUNING})
set(engine ${PROJECT_SOURCE_DIR}/engine)
cross_compile(TIDY ${engine}/kernels/neon/neon.cpp ${neon})
cross_compile(TIDY ${engine}/kernels/neon/neon_dot.cpp ${neon} -march=armv8.2-a+dotprod)
cross_compile(TIDY ${engine}/kernels/neon/neon_i8mm.cpp ${neon} -march=armv8.2-a+dotprod+i8mm)
cross_compile(TIDY ${engine}/kernels/detect_aarch64.cpp)
cross_compile(TIDY ${CMAKE_CURRENT_SOURCE_DIR}/sets_aarch64.cpp)
cross_compile(${engine}/kernels/portable/portable.cpp -O1)
foreach(source kernels/kernel_set.cpp kernels/panel_layout.cpp base/memory.cpp base/file.cpp)
  cross_compile(${engine}/${source})
endforeach()
foreach(source IN LISTS suites)
  cross_compile(${CMAKE_CURRENT_SOURCE_DIR}/${source})
endforeach()
cross_compile(${GTEST_SOURCES}/src/gtest-all.cc)
cross_compile(${GTEST_SOURCES}/src/gtest_main.cc)

set(program ${PROJECT_BINARY_DIR}/tests/kernels_test_arm)
add_custom_command(OUTPUT ${program}
  COMMAND ${ARM_CXX} ${objects} -o ${program} DEPENDS ${objects} VERBATIM)
add_custom_target(kernels_test_arm ALL DEPENDS ${program})
add_custom_target(tidy_kernels_test_arm DEPENDS ${stamps})
add_dependencies(tidy_kernels_test_arm kernels_test_arm)
add_dependencies(tidy tidy_kernels_test_arm)

set(qemu ${QEMU_AARCH64} -L /usr/aarch64-linux-gnu)
add_test(NAME kernels_test_arm COMMAND ${qemu} -cpu cortex-a72 ${program} --gtest_brief=1)
# Each set runs on a CPU that has no more than it needs. The best set is number 0.
foreach(cpu cortex-a76 max)
  add_test(NAME kernels_test_arm_${cpu}
    COMMAND ${qemu} -cpu ${cpu} ${program} --gtest_brief=1 --gtest_filter=KernelSets.*:*/0)
endforeach()
