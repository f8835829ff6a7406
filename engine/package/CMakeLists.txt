hearth_flatbuffer(hearth_package_schema package.fbs)
hearth_library(hearth_package
  SOURCES content_hasher.cpp decode_metadata.cpp encode_metadata.cpp node_info.cpp
          package.cpp package_writer.cpp
  PUBLIC hearth_tensor hearth_base hearth_kernels
  PRIVATE hearth_package_schema PkgConfig::xxhash)
