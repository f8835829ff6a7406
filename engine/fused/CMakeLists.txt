add_subdirectory(plan)
add_subdirectory(cpu)
