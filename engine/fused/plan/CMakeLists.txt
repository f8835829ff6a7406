hearth_library(hearth_fused_plan
  SOURCES adapter.cpp cross_kv_writer.cpp fused_program.cpp memory_plan.cpp node_reader.cpp
          page_layout.cpp read_mixing.cpp read_rowwise.cpp read_weighted.cpp readers.cpp
  PUBLIC hearth_matmul hearth_state)
