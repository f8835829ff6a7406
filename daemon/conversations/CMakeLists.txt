hearth_protobuf(hearth_turn_schema ${PROJECT_SOURCE_DIR} daemon/conversations/turn.proto)
hearth_library(hearth_conversations
  SOURCES conversation_locks.cpp conversation_snapshot.cpp conversation_store.cpp
          conversation_transfer.cpp deletion_reserve.cpp turn_deletion.cpp
  PUBLIC hearth_backup_schema hearth_registry hearth_turn_schema)
