# What `cmake --install` and CPack put where, in five components: runtime, codecs, vulkan,
# converter and development.
include(CMakePackageConfigHelpers)

set(runtime_programs hearth hearth-bench hearth-gateway hearth-run hearth-smoke hearth-transcribe
                     hearth-wyoming hearthd)
set(converter_programs)
if(HEARTH_BUILD_CONVERTER)
  set(converter_programs hearth-convert hearth-pull)
endif()
file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(${runtime_programs} ${converter_programs} PROPERTIES
  INSTALL_RPATH $ORIGIN/${lib_from_bin})
install(TARGETS ${runtime_programs} COMPONENT runtime)
install(TARGETS hearth_codecs LIBRARY COMPONENT codecs)
install(TARGETS ${converter_programs} COMPONENT converter)

configure_file(tools/cmake/InstallService.cmake.in InstallService.cmake @ONLY)
install(SCRIPT ${PROJECT_BINARY_DIR}/InstallService.cmake COMPONENT runtime)
install(FILES systemd/hearth.sysusers DESTINATION lib/sysusers.d RENAME hearth.conf COMPONENT runtime)
foreach(name hearth hearthd hearth-convert)
  install(FILES tools/cli/hearth.bash RENAME ${name} COMPONENT runtime
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endforeach()
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/hearth COMPONENT runtime)

if(HEARTH_BUILD_VULKAN)
  install(TARGETS hearth_vulkan LIBRARY COMPONENT vulkan)
  # These widen the daemon's sandbox, so only an install that names the component has them.
  install(FILES systemd/hearthd.service.d/vulkan.conf
          DESTINATION lib/systemd/system/hearthd.service.d COMPONENT vulkan EXCLUDE_FROM_ALL)
  install(FILES systemd/hearth-vulkan.sysusers DESTINATION lib/sysusers.d RENAME hearth-vulkan.conf
          COMPONENT vulkan EXCLUDE_FROM_ALL)
endif()

set_target_properties(hearth_client PROPERTIES EXPORT_NAME hearth)
install(TARGETS hearth_client EXPORT Hearth
        LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ipc/client/hearth.h ipc/client/hearth.hpp engine/ops/custom/hearth_ops.h
        TYPE INCLUDE COMPONENT development)
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Hearth)
install(EXPORT Hearth NAMESPACE Hearth:: FILE HearthConfig.cmake DESTINATION ${cmake_folder}
        COMPONENT development)
write_basic_package_version_file(HearthConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/HearthConfigVersion.cmake DESTINATION ${cmake_folder}
        COMPONENT development)
file(RELATIVE_PATH include_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(tools/cmake/hearth.pc.in hearth.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/hearth.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT development)
install(DIRECTORY ipc/examples DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/libhearth-dev
        COMPONENT development)

# A man page is made from what the command's --help prints, so a cross build has none.
function(hearth_man_page component command summary)
  string(REPLACE " " "-" name "${command}")
  set(page ${PROJECT_BINARY_DIR}/man/${name}.1)
  add_custom_command(
    OUTPUT ${page}
    COMMAND ${CMAKE_COMMAND} -E env PATH=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
            ${HELP2MAN} --no-info --name "${summary}" --version-string ${PROJECT_VERSION}
            --source "Hearth ${PROJECT_VERSION}" --output ${page} "${command}"
    DEPENDS ${runtime_programs} ${converter_programs}
    VERBATIM)
  add_custom_target(man_${name} ALL DEPENDS ${page})
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT ${component})
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  find_program(HELP2MAN help2man REQUIRED)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/man)
  hearth_man_page(runtime hearth "talk to this device's inference service")
  hearth_man_page(runtime hearthd "the inference service")
  foreach(command add backup bench chat conversation embed forget gateway generate help list
                  remove rerank restore rollback run show smoke speak status tokenize transcribe
                  wyoming)
    hearth_man_page(runtime "hearth ${command}" "a command of hearth(1)")
  endforeach()
  if(HEARTH_BUILD_CONVERTER)
    hearth_man_page(converter hearth-convert "convert a checkpoint or an ONNX model into a package")
    hearth_man_page(converter "hearth pull" "download, convert and add a model")
  endif()
endif()
