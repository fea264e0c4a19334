# Builds the LAMMPS in LAMMPS_SOURCE with its own CMake files, and with a precompiled header to save time.
cmake_minimum_required(VERSION 3.18)
project(lammps_host CXX)

add_subdirectory("${LAMMPS_SOURCE}/cmake" lammps)
target_precompile_headers(lammps PRIVATE
    "${LAMMPS_SOURCE}/src/atom.h" "${LAMMPS_SOURCE}/src/error.h" "${LAMMPS_SOURCE}/src/force.h"
    "${LAMMPS_SOURCE}/src/memory.h" "${LAMMPS_SOURCE}/src/modify.h" <algorithm> <cmath>)
# These two define the library that the header declares.
set_source_files_properties("${LAMMPS_SOURCE}/src/fmtlib_format.cpp" "${LAMMPS_SOURCE}/src/fmtlib_os.cpp"
    TARGET_DIRECTORY lammps PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
