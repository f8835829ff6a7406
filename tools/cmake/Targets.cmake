# Functions that declare Hearth's targets, so that warnings, layering and lint are the same for all.

# Older versions also match their checks against the system's headers, which takes four times as long.
set(CLANG_TIDY clang-tidy-22 CACHE STRING "The clang-tidy of the `tidy` target")
add_custom_target(tidy)

# Includes start at the root ("engine/base/result.h"), yet the root is on no include path. Each
# top folder is linked into a folder of its own, so a target sees only the folders that it links.
foreach(layer engine converter ipc daemon tools tests)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/layers/${layer})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${layer} ${PROJECT_BINARY_DIR}/layers/${layer}/${layer}
       SYMBOLIC)
endforeach()

# The flag is in a file that the compiler reads, so that turning it on changes no command line, and
# tools/test can reuse what tools/quickstart built. It applies to what is compiled from then on.
set(werror_file ${PROJECT_BINARY_DIR}/werror.rsp)
set(werror -Wno-error)
if(HEARTH_WERROR)
  set(werror -Werror)
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    # libstdc++ 12's stable_sort calls a deprecated function. GCC's build checks our own calls.
    string(APPEND werror " -Wno-deprecated-declarations")
  endif()
endif()
file(GENERATE OUTPUT ${werror_file} CONTENT "${werror}\n")

# Most of a source file's compile time goes to the headers and templates that its neighbours use
# too, so a target's files are compiled in batches (a unity build). Larger batches would take more
# than 1 GB of memory.
set(unity_batch_size 16)

# Divides TARGET's sources into batches, and sets UNITS to the files that the compiler is given.
# A file that has compile options of its own, set before the target was declared, stays apart.
function(hearth_batch_sources target units)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "^[^/].*\\.(cpp|c)$")
  set(apart)
  set(batched)
  foreach(source IN LISTS sources)
    get_source_file_property(options ${source} COMPILE_OPTIONS)
    if(HEARTH_UNITY_BUILD AND NOT options AND source MATCHES "cpp$")
      list(APPEND batched ${source})
    else()
      list(APPEND apart ${source})
    endif()
  endforeach()
  list(LENGTH batched count)
  math(EXPR batches "(${count} + ${unity_batch_size} - 1) / ${unity_batch_size}")
  set(index 0)
  foreach(source IN LISTS batched)
    math(EXPR batch "${index} * ${batches} / ${count}")
    math(EXPR index "${index} + 1")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${batch})
    list(APPEND apart Unity/unity_${batch}_cxx.cxx)
  endforeach()
  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ${HEARTH_UNITY_BUILD}
    UNITY_BUILD_MODE GROUP
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
  list(REMOVE_DUPLICATES apart)
  set(${units} ${apart} PARENT_SCOPE)
endfunction()

# Adds TARGET's UNITS to the `tidy` target. A unit is checked again when its object is rebuilt.
function(hearth_tidy target units)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir)
  foreach(unit IN LISTS units)
    set(file ${CMAKE_CURRENT_SOURCE_DIR}/${unit})
    if(unit MATCHES "^Unity/")
      set(file ${folder}/${unit})
    endif()
    add_custom_command(
      OUTPUT ${folder}/${unit}.tidy
      COMMAND ${CLANG_TIDY} --quiet -p ${PROJECT_BINARY_DIR} --config-file ${PROJECT_SOURCE_DIR}/.clang-tidy
              --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics ${file}
      COMMAND ${CMAKE_COMMAND} -E touch ${folder}/${unit}.tidy
      DEPENDS ${folder}/${unit}.o ${PROJECT_SOURCE_DIR}/.clang-tidy
      COMMENT "clang-tidy ${target} ${unit}"
      VERBATIM)
    list(APPEND stamps ${folder}/${unit}.tidy)
  endforeach()
  add_custom_target(tidy_${target} DEPENDS ${stamps})
  add_dependencies(tidy tidy_${target})
endfunction()

# COLD is for code whose speed no user can notice. It is optimized less, which compiles sooner.
function(hearth_configure target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "COLD" "" "SOURCES;PUBLIC;PRIVATE")
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REGEX REPLACE "/.*" "" layer ${folder})
  target_sources(${target} PRIVATE ${arg_SOURCES})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/layers/${layer}>)
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  # Contraction is off so that a sum's bits follow the source, whatever the compiler inlines.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         -ffp-contract=off @${werror_file})
  if(arg_COLD)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-Og>)
  endif()
  hearth_batch_sources(${target} units)
  hearth_tidy(${target} "${units}")
endfunction()

# hearth_library(NAME [SHARED] [COLD] SOURCES ... [PUBLIC libraries] [PRIVATE libraries])
function(hearth_library target)
  if("SHARED" IN_LIST ARGN)
    add_library(${target} SHARED)
  else()
    add_library(${target} STATIC)
  endif()
  hearth_configure(${target} ${ARGN})
endfunction()

# hearth_program(NAME [COLD] SOURCES ... [PRIVATE libraries])
function(hearth_program target)
  add_executable(${target})
  hearth_configure(${target} ${ARGN})
endfunction()

# hearth_test(NAME SOURCES ... [PRIVATE libraries]): a GoogleTest program, run by ctest.
function(hearth_test target)
  hearth_program(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE GTest::gmock GTest::gtest_main)
  target_compile_definitions(${target} PRIVATE HEARTH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  # Optimizing test bodies costs more build time than it saves.
  target_compile_options(${target} PRIVATE -O0)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${target} COMMAND ${target} --gtest_brief=1)
endfunction()

# hearth_flatbuffer(NAME x.fbs): linking NAME provides "<this folder>/x_generated.h".
function(hearth_flatbuffer target schema)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  cmake_path(GET schema STEM stem)
  set(root ${PROJECT_BINARY_DIR}/generated/${target})
  add_custom_command(
    OUTPUT ${root}/${folder}/${stem}_generated.h
    COMMAND ${FLATC} --cpp --scoped-enums -o ${root}/${folder} ${CMAKE_CURRENT_SOURCE_DIR}/${schema}
    DEPENDS ${schema}
    VERBATIM)
  add_library(${target} INTERFACE ${root}/${folder}/${stem}_generated.h)
  target_include_directories(${target} SYSTEM INTERFACE ${root} ${FLATBUFFERS_INCLUDE_DIR})
endfunction()

# hearth_protobuf(NAME ROOT dir/x.proto): linking NAME provides "dir/x.pb.h", for protobuf-lite.
function(hearth_protobuf target proto_root proto)
  cmake_path(REMOVE_EXTENSION proto OUTPUT_VARIABLE stem)
  set(root ${PROJECT_BINARY_DIR}/generated/${target})
  file(MAKE_DIRECTORY ${root})
  add_custom_command(
    OUTPUT ${root}/${stem}.pb.cc ${root}/${stem}.pb.h
    COMMAND protobuf::protoc --cpp_out=lite:${root} -I ${proto_root} ${proto_root}/${proto}
    DEPENDS ${proto_root}/${proto}
    VERBATIM)
  add_library(${target} STATIC ${root}/${stem}.pb.cc)
  target_include_directories(${target} SYSTEM PUBLIC ${root})
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf-lite)
endfunction()
