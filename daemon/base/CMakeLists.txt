hearth_library(hearth_daemon_base
  SOURCES call.cpp fair_share.cpp ledger.cpp names.cpp workers.cpp
  PUBLIC hearth_base hearth_ipc
  PRIVATE PkgConfig::utf8proc)
