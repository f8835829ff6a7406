hearth_library(hearth_convert_report
  SOURCES report.cpp
  PUBLIC hearth_convert_graph
  PRIVATE nlohmann_json::nlohmann_json)
