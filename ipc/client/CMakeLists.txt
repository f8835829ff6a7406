# The target cannot be called `hearth`: that is the command.
hearth_library(hearth_client SHARED
  SOURCES backup.cpp bulk_file.cpp client.cpp conversations.cpp request.cpp run.cpp search.cpp
          session.cpp speech.cpp stream.cpp
  PRIVATE hearth_ipc tl::expected)
target_compile_definitions(hearth_client PRIVATE HEARTH_VERSION="${PROJECT_VERSION}")
target_link_options(hearth_client PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(hearth_client PROPERTIES
  OUTPUT_NAME hearth
  VERSION ${PROJECT_VERSION}
  SOVERSION 0
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
