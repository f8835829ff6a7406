hearth_library(hearth_base
  SOURCES core_speeds.cpp element_type.cpp file.cpp guarded_mapping.cpp log.cpp machine.cpp
          memory.cpp thread_pool.cpp user_namespace.cpp
  PUBLIC fmt::fmt tl::expected Threads::Threads)

hearth_library(hearth_json SOURCES json.cpp PUBLIC hearth_base nlohmann_json::nlohmann_json)
