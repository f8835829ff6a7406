hearth_library(hearth_config
  SOURCES config.cpp model_config.cpp names.cpp
  PUBLIC hearth_base
  PRIVATE hearth_generate hearth_ipc PkgConfig::utf8proc tomlplusplus::tomlplusplus)

hearth_protobuf(hearth_turn_schema ${PROJECT_SOURCE_DIR} daemon/conversations/turn.proto)
hearth_protobuf(hearth_backup_schema ${PROJECT_SOURCE_DIR} daemon/backup/record.proto)
hearth_library(hearth_stores
  SOURCES conversations/conversation_snapshot.cpp conversations/conversation_store.cpp
          conversations/conversation_transfer.cpp conversations/deletion_reserve.cpp
          conversations/turn_deletion.cpp registry/database.cpp registry/package_store.cpp
          registry/registry.cpp registry/scrubbing_vfs.cpp
  PUBLIC hearth_backup_schema hearth_base hearth_ipc hearth_turn_schema
  PRIVATE PkgConfig::xxhash SQLite::SQLite3)

hearth_library(hearth_sharing
  SOURCES memory/kv_files.cpp memory/kv_store.cpp memory/snapshots.cpp memory/write_budget.cpp
  PUBLIC hearth_state
  PRIVATE hearth_package)

# Who gets memory and time. It knows no model, socket or file.
hearth_library(hearth_policy
  SOURCES call.cpp memory/ledger.cpp preparation_queue.cpp scheduler/admission.cpp
          scheduler/dispatcher.cpp scheduler/fair_share.cpp scheduler/fiber.cpp workers.cpp
  PUBLIC hearth_base hearth_ipc)

hearth_library(hearth_net
  SOURCES net/connection.cpp net/event_loop.cpp net/identity.cpp
          net/listener.cpp net/pressure_watch.cpp net/refusal_log.cpp net/request_reader.cpp
          net/server.cpp
  PUBLIC hearth_config hearth_policy PkgConfig::uv
  PRIVATE PkgConfig::systemd PkgConfig::xxhash resolv)

hearth_library(hearth_backup
  SOURCES backup/back_up.cpp backup/backup_file.cpp backup/record_rules.cpp backup/restore.cpp
  PUBLIC hearth_stores
  PRIVATE hearth_net hearth_package PkgConfig::xxhash)

hearth_library(hearth_daemon
  SOURCES backup_requests.cpp compute_requests.cpp conversation_requests.cpp daemon.cpp
          forget_gate.cpp graph_inputs.cpp model_cache.cpp model_requests.cpp model_settings.cpp
          permissions.cpp prepare.cpp service.cpp working_memory.cpp
          conversations/chat_encoding.cpp conversations/conversation_locks.cpp
          conversations/prompt.cpp memory/heap_reserve.cpp memory/residents.cpp
          scheduler/generation_job.cpp scheduler/graph_job.cpp scheduler/model_host.cpp
          scheduler/reply.cpp scheduler/room_job.cpp scheduler/scheduler.cpp
          scheduler/sliced_job.cpp scheduler/transcription_job.cpp scheduler/usage.cpp
  PUBLIC hearth_config hearth_ipc
  PRIVATE hearth_net hearth_sharing hearth_stores hearth_check hearth_generate hearth_model
          hearth_backup hearth_embed hearth_text PkgConfig::systemd PkgConfig::xxhash)
target_compile_definitions(hearth_daemon PUBLIC HEARTH_VERSION="${PROJECT_VERSION}")

hearth_program(hearthd SOURCES main.cpp PRIVATE hearth_daemon CLI11::CLI11)
