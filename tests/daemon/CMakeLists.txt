hearth_test(daemon_test
  SOURCES config_test.cpp registry_test.cpp resident_test.cpp
  PRIVATE hearth_config hearth_registry hearth_resident)
