add_subdirectory(generate)
add_subdirectory(embed)
add_subdirectory(transcribe)
add_subdirectory(check)
