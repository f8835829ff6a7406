hearth_library(hearth_convert_adapter COLD
  SOURCES base_products.cpp convert_adapter.cpp peft_folder.cpp
  PUBLIC hearth_converter
  PRIVATE hearth_check hearth_convert_files)
