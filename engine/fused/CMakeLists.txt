add_subdirectory(plan)
add_subdirectory(cpu)
add_subdirectory(vulkan)
