hearth_library(hearth_config
  SOURCES config.cpp
  PUBLIC hearth_base
  PRIVATE hearth_ipc tomlplusplus::tomlplusplus)

hearth_library(hearth_registry
  SOURCES registry/database.cpp registry/package_store.cpp registry/registry.cpp
  PUBLIC hearth_base hearth_ipc
  PRIVATE SQLite::SQLite3)

hearth_library(hearth_resident
  SOURCES scheduler/conversations.cpp scheduler/kv_store.cpp
  PUBLIC hearth_cache)

hearth_library(hearth_net
  SOURCES call.cpp net/connection.cpp net/event_loop.cpp net/listener.cpp net/server.cpp
  PUBLIC hearth_base hearth_ipc PkgConfig::uv
  PRIVATE PkgConfig::systemd)

hearth_program(hearthd
  SOURCES daemon.cpp graph_inputs.cpp main.cpp model_cache.cpp prepare.cpp
          scheduler/graph_job.cpp scheduler/job.cpp scheduler/scheduler.cpp service.cpp workers.cpp
  PRIVATE hearth_config hearth_net hearth_registry hearth_resident
          hearth_generate hearth_runtime hearth_text
          CLI11::CLI11 PkgConfig::systemd PkgConfig::utf8proc)
target_compile_definitions(hearthd PRIVATE HEARTH_VERSION="${PROJECT_VERSION}")
