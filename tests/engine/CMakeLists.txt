add_subdirectory(base)
add_subdirectory(text)
add_subdirectory(generate)
