hearth_protobuf(hearth_backup_schema ${PROJECT_SOURCE_DIR} daemon/backup/record.proto)
hearth_library(hearth_backup COLD
  SOURCES back_up.cpp backup_file.cpp record_rules.cpp restore.cpp
  PUBLIC hearth_conversations
  PRIVATE hearth_net PkgConfig::xxhash)
