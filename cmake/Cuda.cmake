# Enables CUDA when nvcc is present, chooses the architectures, and sets WARPSMITH_HAS_CUDA.

option(WARPSMITH_CUDA "Build the CUDA code when nvcc is present" ON)
set(WARPSMITH_ARCH "native" CACHE STRING "GPU architectures, such as 89 or 80;90, or native")

set(WARPSMITH_HAS_CUDA OFF)
if(NOT CMAKE_CUDA_COMPILER)
  # Only where the scripts and the judge look, so that all three mean the same nvcc.
  find_program(WARPSMITH_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH
               PATHS "${PROJECT_SOURCE_DIR}/.deps/cuda" /usr/local/cuda PATH_SUFFIXES bin
               NO_CMAKE_SYSTEM_PATH)
endif()
if(SKBUILD AND WARPSMITH_CUDA AND NOT CMAKE_CUDA_COMPILER AND NOT WARPSMITH_NVCC)
  # In a checkout, the scripts do this. pip's isolation would hide pip itself.
  execute_process(COMMAND "${CMAKE_COMMAND}" -E env --unset=PYTHONPATH --unset=PYTHONNOUSERSITE
                          bash "${PROJECT_SOURCE_DIR}/scripts/install-cuda.sh" --for-driver
                          "${PROJECT_BINARY_DIR}/cuda"
                  RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "There is no nvcc. WARPSMITH_CUDA=OFF installs the judge alone.")
  endif()
  find_program(WARPSMITH_NVCC nvcc PATHS "${PROJECT_BINARY_DIR}/cuda/bin")
endif()

if(NOT WARPSMITH_CUDA AND WARPSMITH_NVCC)
  # The launcher of `warpsmith aot` needs only the toolkit's headers.
  set(CUDAToolkit_NVCC_EXECUTABLE "${WARPSMITH_NVCC}")
  find_package(CUDAToolkit 12.6 QUIET)
elseif(WARPSMITH_NVCC AND NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER "${WARPSMITH_NVCC}")
endif()
if(NOT WARPSMITH_CUDA OR NOT CMAKE_CUDA_COMPILER)
  return()
endif()

set(architectures "${WARPSMITH_ARCH}")
string(REPLACE "," ";" architectures "${architectures}")
if(architectures STREQUAL "native")
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE capabilities ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" architectures "${capabilities}")
  list(TRANSFORM architectures REPLACE "\\." "")
  list(FILTER architectures INCLUDE REGEX "^([89][0-9]|1[0-9][0-9])$")
  list(REMOVE_DUPLICATES architectures)
  if(NOT architectures)
    set(architectures 80 90)
    set(WARPSMITH_ARCH_IS_GUESSED ON)
  endif()
endif()

# Hopper is built as 90a, which wgmma needs. Every other architecture also carries its PTX, so
# that later GPUs can run it.
set(CMAKE_CUDA_ARCHITECTURES "")
foreach(architecture IN LISTS architectures)
  if(NOT architecture MATCHES "^(sm_)?([89][0-9]|1[0-9][0-9])(a?)$")
    message(FATAL_ERROR "Architecture '${architecture}' is not supported. "
                        "Give a compute capability from 80 up, such as 80, 89 or 90.")
  elseif(CMAKE_MATCH_2 EQUAL 90 OR CMAKE_MATCH_3)
    list(APPEND CMAKE_CUDA_ARCHITECTURES "${CMAKE_MATCH_2}a-real")
  else()
    list(APPEND CMAKE_CUDA_ARCHITECTURES "${CMAKE_MATCH_2}")
  endif()
endforeach()

# For scripts/build.sh.
set(WARPSMITH_BUILT_FOR "${CMAKE_CUDA_ARCHITECTURES}" CACHE INTERNAL "")

enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.6)
  message(FATAL_ERROR "nvcc is ${CMAKE_CUDA_COMPILER_VERSION}, but 12.6 or later is needed. "
                      "-DWARPSMITH_CUDA=OFF builds the CPU back end alone.")
endif()
find_package(CUDAToolkit REQUIRED)
# CUDA 13 keeps CCCL in a folder that only nvcc looks in.
list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE cccl)
add_library(warpsmith_cccl INTERFACE)
target_include_directories(warpsmith_cccl SYSTEM INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:${CUDAToolkit_INCLUDE_DIRS};${cccl}>")
if(CMAKE_VERSION VERSION_LESS 3.25.2)  # Debian 12's CMake does not know nvcc's flag for C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  list(APPEND CMAKE_CUDA_COMPILE_FEATURES cuda_std_20)
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
set(WARPSMITH_HAS_CUDA ON)
message(STATUS "CUDA architectures: ${CMAKE_CUDA_ARCHITECTURES}")
