set_source_files_properties(read_ceiling.cpp PROPERTIES COMPILE_OPTIONS -O2)
hearth_program(hearth-bench COLD
  SOURCES graph.cpp html_report.cpp logits.cpp main.cpp measure.cpp read_ceiling.cpp report.cpp
  PRIVATE hearth_generate hearth_model hearth_place CLI11::CLI11 hearth_json)
