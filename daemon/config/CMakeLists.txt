hearth_library(hearth_config COLD
  SOURCES config.cpp model_settings.cpp model_table.cpp permissions.cpp
  PUBLIC hearth_daemon_base
  PRIVATE hearth_generate tomlplusplus::tomlplusplus)
