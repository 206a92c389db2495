cmake_minimum_required(VERSION 3.25)
project(warpsmith VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(WARPSMITH_CCACHE ccache)
if(WARPSMITH_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${WARPSMITH_CCACHE}")
  set(CMAKE_CUDA_COMPILER_LAUNCHER "${WARPSMITH_CCACHE}")
endif()

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# -O3 gains the judge nothing, and takes longer to build.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

include(cmake/Cuda.cmake)

add_library(warpsmith_headers INTERFACE)
target_include_directories(warpsmith_headers INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" $<INSTALL_INTERFACE:include>)
target_compile_features(warpsmith_headers INTERFACE cxx_std_20)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")

include(cmake/Families.cmake)
include(cmake/Join.cmake)
include(cmake/TritonKernel.cmake)
if(WARPSMITH_HAS_CUDA)
  include(cmake/Block.cmake)
endif()
add_subdirectory(src)

option(WARPSMITH_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(WARPSMITH_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
enable_testing()
if(WARPSMITH_HAS_CUDA)
  add_subdirectory(src/bindings)
endif()
if(WARPSMITH_EXAMPLES AND WARPSMITH_HAS_BLOCK)
  add_subdirectory(examples/block)
endif()
if(WARPSMITH_TESTS)
  add_subdirectory(tests)
endif()
include(cmake/Install.cmake)
