set(sources kernel_set.cpp linear_attention.cpp panel_layout.cpp detect_${CMAKE_SYSTEM_PROCESSOR}.cpp)

# Kernels are optimized in every build: only then is all that they share with other code inlined.
macro(instruction_set source)
  list(APPEND sources ${source})
  set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "$<IF:$<CONFIG:Sanitize>,-O1,-O3>;-Wno-psabi;${ARGN}")
endmacro()

# GCC's first scheduling pass hoists a block's loads and then spills them. Without it, the second
# needs renamed registers and an in-order core's model, which costs the other cores nothing.
set(HEARTH_NEON_TUNING -fno-schedule-insns -frename-registers -mtune=cortex-a53 CACHE INTERNAL "")

# The converter rotates every weight with the plain loops there.
set_source_files_properties(panel_layout.cpp PROPERTIES COMPILE_OPTIONS -O3)

instruction_set(portable/portable.cpp)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(avx2 -mavx2 -mfma -mf16c)
  instruction_set(avx2/avx2.cpp ${avx2})
  instruction_set(avx2/avx_vnni.cpp ${avx2} -mavxvnni)
  set(avx512 ${avx2} -mavx512bw -mavx512dq -mavx512vl)
  instruction_set(avx512/avx512.cpp ${avx512})
  instruction_set(avx512/avx512_vnni.cpp ${avx512} -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    set(HEARTH_NEON_TUNING "")
  endif()
  instruction_set(neon/neon.cpp ${HEARTH_NEON_TUNING})
  instruction_set(neon/neon_dot.cpp ${HEARTH_NEON_TUNING} -march=armv8.2-a+dotprod)
  instruction_set(neon/neon_i8mm.cpp ${HEARTH_NEON_TUNING} -march=armv8.2-a+dotprod+i8mm)
else()
  message(FATAL_ERROR "Hearth runs on x86_64 and aarch64, not on ${CMAKE_SYSTEM_PROCESSOR}")
endif()

hearth_library(hearth_kernels SOURCES ${sources} PUBLIC hearth_base)
if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  # Counting their loops would guide no fuzzer, and slow every test.
  target_compile_options(hearth_kernels PRIVATE -fno-sanitize=fuzzer-no-link)
endif()
