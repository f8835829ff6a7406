hearth_library(hearth_convert_files
  SOURCES model_config.cpp model_files.cpp
  PUBLIC hearth_base nlohmann_json::nlohmann_json)
