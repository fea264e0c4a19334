# Installs the command, the shared library, its header, and relocatable files for CMake and pkg-config.
#
# In a Python wheel the prefix is the package's folder, and the command goes beside the environment's python.
if(SKBUILD)
    set(CMAKE_INSTALL_BINDIR "${SKBUILD_SCRIPTS_DIR}")
    set(CMAKE_INSTALL_LIBDIR lib)
    # A wheel holds no links, so the library has one name.
    set_property(TARGET gradyn_shared PROPERTY VERSION)
    set_property(TARGET gradyn_shared PROPERTY SOVERSION)
    install(FILES examples/silicon.onnx DESTINATION share)
    install(DIRECTORY hosts DESTINATION share USE_SOURCE_PERMISSIONS)
    # The exporters' pins, for the private environments of `gradyn get`.
    install(DIRECTORY tools/ DESTINATION share/requirements FILES_MATCHING PATTERN "requirements-*.txt"
        PATTERN __pycache__ EXCLUDE)
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS gradyn_command)
install(TARGETS gradyn_shared EXPORT gradyn INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/ TYPE INCLUDE)
# The library holds D3's reference data. A wheel has their licence among its metadata.
if(NOT SKBUILD)
    install(FILES src/runtime/far/d3_data/LICENSE src/runtime/far/d3_data/NOTICE DESTINATION "${CMAKE_INSTALL_DOCDIR}/d3")
endif()

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/gradyn")
install(EXPORT gradyn NAMESPACE gradyn:: FILE gradynConfig.cmake DESTINATION "${package_folder}")
write_basic_package_version_file("${PROJECT_BINARY_DIR}/gradynConfigVersion.cmake"
    COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/gradynConfigVersion.cmake" DESTINATION "${package_folder}")

file(RELATIVE_PATH pkgconfig_to_include
    "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/gradyn.pc.in gradyn.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/gradyn.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
