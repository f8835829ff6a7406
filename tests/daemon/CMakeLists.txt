hearth_test(daemon_test
  SOURCES backup_test.cpp config_test.cpp conversation_store_test.cpp
          registry_test.cpp resident_test.cpp
  PRIVATE hearth_backup hearth_config hearth_sharing hearth_stores PkgConfig::xxhash)

hearth_test(policy_test
  SOURCES fair_share_test.cpp fiber_test.cpp ledger_test.cpp simulation.cpp simulation_test.cpp
          workers_test.cpp
  PRIVATE hearth_policy)
# Thousands of schedules take longer unoptimized than compiling this does.
set_source_files_properties(simulation.cpp PROPERTIES COMPILE_OPTIONS -O2)
