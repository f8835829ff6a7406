hearth_library(hearth_memory
  SOURCES gpu_models.cpp gpu_placer.cpp heap_reserve.cpp kv_files.cpp kv_store.cpp memory_manager.cpp
          saved_blocks.cpp snapshots.cpp write_budget.cpp
  PUBLIC hearth_config hearth_generate hearth_place hearth_registry)
