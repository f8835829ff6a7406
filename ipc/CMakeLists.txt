hearth_protobuf(hearth_proto ${PROJECT_SOURCE_DIR} ipc/hearth.proto)

hearth_library(hearth_ipc
  SOURCES framing.cpp locations.cpp socket.cpp
  PUBLIC hearth_proto)

add_subdirectory(client)

# Here for the compiler's warnings and for lint. The tests build them against an installation.
if(HEARTH_BUILD_TESTS)
  foreach(source ask.c classify.cpp event_loop.c)
    cmake_path(GET source STEM name)
    hearth_program(example_${name} SOURCES examples/${source} PRIVATE hearth_client)
    target_include_directories(example_${name} PRIVATE client)
    set_target_properties(example_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  endforeach()
endif()
