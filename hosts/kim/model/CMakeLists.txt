# A KIM portable model named MODEL_NAME. ../wrap.sh copies this file to where it has put the other two.
cmake_minimum_required(VERSION 3.18)

list(APPEND CMAKE_PREFIX_PATH $ENV{KIM_API_CMAKE_PREFIX_DIR})
find_package(KIM-API-ITEMS 2.2 REQUIRED CONFIG)
kim_api_items_setup_before_project(ITEM_TYPE portableModel)
project(${MODEL_NAME} LANGUAGES C CXX)
kim_api_items_setup_after_project(ITEM_TYPE portableModel)

add_kim_api_model_library(NAME ${MODEL_NAME} DRIVER_NAME gradyn_driver PARAMETER_FILES settings model)
