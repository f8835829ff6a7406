hearth_library(hearth_convert_files COLD
  SOURCES json_file.cpp model_config.cpp model_files.cpp
  PUBLIC hearth_base hearth_json)
