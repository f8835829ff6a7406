hearth_program(hearth-convert COLD
  SOURCES main.cpp operator_list.cpp out_of_memory.cpp
  PRIVATE hearth_convert_adapter CLI11::CLI11)
