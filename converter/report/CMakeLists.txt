hearth_library(hearth_convert_report COLD
  SOURCES report.cpp
  PUBLIC hearth_convert_network
  PRIVATE hearth_json)
