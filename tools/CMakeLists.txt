add_subdirectory(bench)
add_subdirectory(cli)
add_subdirectory(run)
add_subdirectory(transcribe)
