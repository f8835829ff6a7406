hearth_test(daemon_base_test
  SOURCES base/fair_share_test.cpp base/ledger_test.cpp base/workers_test.cpp
  PRIVATE hearth_daemon_base)

hearth_test(daemon_test
  SOURCES backup/backup_test.cpp config/config_test.cpp conversations/conversation_store_test.cpp
          memory/kv_cache_test.cpp registry/registry_test.cpp
  PRIVATE hearth_backup hearth_memory PkgConfig::xxhash)

# Thousands of schedules take longer unoptimized than compiling this does.
set_source_files_properties(scheduler/simulation.cpp PROPERTIES COMPILE_OPTIONS -O2)
hearth_test(scheduler_test
  SOURCES scheduler/fiber_test.cpp scheduler/simulation.cpp scheduler/simulation_test.cpp
  PRIVATE hearth_scheduler)
