# Builds the doubles of the CUDA and HIP libraries, under the vendors' names, in this folder of the build.
find_program(GRADYN_DOUBLE_CXX NAMES g++ c++ REQUIRED)

function(add_double name version)
    add_library(double_${name} MODULE ${ARGN})
    target_include_directories(double_${name} PRIVATE .. ../../include ../../src)
    target_link_libraries(double_${name} PRIVATE ${system_libraries})
    target_compile_definitions(double_${name} PRIVATE
        "DOUBLE_CXX=\"${GRADYN_DOUBLE_CXX}\"" "DOUBLE_SHIM=\"${CMAKE_CURRENT_SOURCE_DIR}/shim.hpp\"")
    if(name MATCHES hip)
        target_compile_definitions(double_${name} PRIVATE DOUBLE_HIP)
    endif()
    # Neither sanitizers nor a shadow stack can follow the switches between fibres.
    target_compile_options(double_${name} PRIVATE -fno-sanitize=all -fcf-protection=none)
    set_target_properties(double_${name} PROPERTIES
        OUTPUT_NAME ${name} SUFFIX .so.${version} C_VISIBILITY_PRESET hidden)
    add_dependencies(doubles double_${name})
endfunction()

set(runtime runtime.c machine.c fibres.c)
set(compiler compiler.c ../../src/base/error.c ../../src/base/files.c ../../src/base/process.c)
# A compiler's date is in the keys of cached code, which a new shim makes stale.
set_source_files_properties(compiler.c PROPERTIES
    OBJECT_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/shim.hpp;${CMAKE_CURRENT_SOURCE_DIR}/module.h")

add_custom_target(doubles)
add_double(cuda 1 ${runtime})
add_double(amdhip64 7 ${runtime})
add_double(nvrtc 13 ${compiler})
add_double(hiprtc 7 ${compiler})
