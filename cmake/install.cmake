# Installs the command, the shared library, its header, and relocatable files for CMake and pkg-config.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS gradyn_command)
install(TARGETS gradyn_shared EXPORT gradyn INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES include/gradyn.h TYPE INCLUDE)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/gradyn")
install(EXPORT gradyn NAMESPACE gradyn:: FILE gradynConfig.cmake DESTINATION "${package_folder}")
write_basic_package_version_file("${PROJECT_BINARY_DIR}/gradynConfigVersion.cmake"
    COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/gradynConfigVersion.cmake" DESTINATION "${package_folder}")

file(RELATIVE_PATH pkgconfig_to_include
    "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/gradyn.pc.in gradyn.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/gradyn.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
