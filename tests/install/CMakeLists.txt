# A user's project that finds an installed gradyn.
cmake_minimum_required(VERSION 3.18)
project(evaluate LANGUAGES C)

find_package(gradyn 0.1 REQUIRED)
add_executable(evaluate ../../examples/evaluate.c)
target_link_libraries(evaluate PRIVATE gradyn::gradyn)
