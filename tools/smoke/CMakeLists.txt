hearth_program(hearth-smoke COLD
  SOURCES main.cpp try_task.cpp
  PRIVATE hearth_client hearth_kernel_check CLI11::CLI11 hearth_json)
