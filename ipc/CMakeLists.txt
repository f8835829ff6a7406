hearth_protobuf(hearth_proto ${PROJECT_SOURCE_DIR} ipc/hearth.proto)

hearth_library(hearth_ipc
  SOURCES framing.cpp locations.cpp socket.cpp
  PUBLIC hearth_proto)

add_subdirectory(client)
