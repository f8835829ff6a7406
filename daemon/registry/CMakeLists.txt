hearth_library(hearth_registry COLD
  SOURCES database.cpp draft_model.cpp model_cache.cpp package_store.cpp registry.cpp
          scrubbing_vfs.cpp
  PUBLIC hearth_daemon_base hearth_model
  PRIVATE hearth_voice PkgConfig::xxhash SQLite::SQLite3)
