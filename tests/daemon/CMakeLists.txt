hearth_test(daemon_test
  SOURCES backup_test.cpp config_test.cpp conversation_store_test.cpp fair_share_test.cpp
          registry_test.cpp resident_test.cpp
  PRIVATE hearth_backup hearth_config hearth_sharing hearth_stores PkgConfig::xxhash)
