# The KIM model driver. ../wrap.sh configures it, with GRADYN_LIBRARY naming gradyn's static library.
cmake_minimum_required(VERSION 3.18)

list(APPEND CMAKE_PREFIX_PATH $ENV{KIM_API_CMAKE_PREFIX_DIR})
find_package(KIM-API-ITEMS 2.2 REQUIRED CONFIG)
kim_api_items_setup_before_project(ITEM_TYPE modelDriver)
project(gradyn_driver LANGUAGES C CXX)
kim_api_items_setup_after_project(ITEM_TYPE modelDriver)

add_kim_api_model_driver_library(
    NAME gradyn_driver CREATE_ROUTINE_NAME gradyn_kim_create CREATE_ROUTINE_LANGUAGE c)
target_sources(gradyn_driver PRIVATE driver.c halo.c load.c)
target_link_options(gradyn_driver PRIVATE LINKER:--exclude-libs,ALL)
add_executable(check check.c load.c)

foreach(target gradyn_driver check)
    target_include_directories(${target} PRIVATE ../../../include ../../common)
    target_link_libraries(${target} PRIVATE "${GRADYN_LIBRARY}" -pthread m ${CMAKE_DL_LIBS})
    set_target_properties(${target} PROPERTIES C_STANDARD 11)
endforeach()
