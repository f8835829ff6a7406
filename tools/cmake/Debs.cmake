# `cpack` in the build folder writes hearth, hearth-codecs, hearth-vulkan, hearth-convert and
# libhearth-dev.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "Hearth" CACHE STRING "The packages' maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Inference service of a Linux device")
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION misc)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME hearth)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The daemon, the hearth command and libhearth.")
# libnss-systemd gives the names of dynamic users, by which the daemon tells them apart. Speaking
# needs espeak-ng. It and the codecs are under the GPL, so a device can go without them.
set(CPACK_DEBIAN_RUNTIME_PACKAGE_RECOMMENDS "espeak-ng, hearth-codecs, libnss-systemd")
# Not recommended, since apt would then widen the daemon's sandbox unasked.
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SUGGESTS hearth-vulkan)
foreach(file conffiles postinst prerm triggers)
  list(APPEND CPACK_DEBIAN_RUNTIME_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/debian/${file})
endforeach()

set(CPACK_DEBIAN_CODECS_PACKAGE_NAME hearth-codecs)
set(CPACK_DEBIAN_CODECS_DESCRIPTION "Compressed audio for hearth transcribe and the gateway.")
set(CPACK_DEBIAN_CODECS_PACKAGE_DEPENDS "hearth (= ${PROJECT_VERSION})")

set(CPACK_DEBIAN_VULKAN_PACKAGE_NAME hearth-vulkan)
set(CPACK_DEBIAN_VULKAN_DESCRIPTION "Runs models on a GPU, and opens the GPU's nodes to the daemon.")
# dpkg-shlibdeps adds the Vulkan loader.
set(CPACK_DEBIAN_VULKAN_PACKAGE_DEPENDS "hearth (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_VULKAN_PACKAGE_RECOMMENDS "mesa-vulkan-drivers | vulkan-icd")
foreach(file postinst postrm)
  list(APPEND CPACK_DEBIAN_VULKAN_PACKAGE_CONTROL_EXTRA
       ${CMAKE_CURRENT_LIST_DIR}/debian/vulkan/${file})
endforeach()

set(CPACK_DEBIAN_CONVERTER_PACKAGE_NAME hearth-convert)
set(CPACK_DEBIAN_CONVERTER_DESCRIPTION "The converter of checkpoints and ONNX models, and hearth pull.")
set(CPACK_DEBIAN_CONVERTER_PACKAGE_DEPENDS "hearth (= ${PROJECT_VERSION}), ca-certificates")

set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME libhearth-dev)
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION "Headers and examples for libhearth.")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS "hearth (= ${PROJECT_VERSION})")

include(CPack)
