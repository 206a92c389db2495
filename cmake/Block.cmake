# Finds CUTLASS's headers, defines the target warpsmith_block and sets WARPSMITH_HAS_BLOCK.

set(WARPSMITH_HAS_BLOCK OFF)
if(SKBUILD)  # pip has fetched NVIDIA's package, as pyproject.toml asks.
  execute_process(COMMAND "${Python_EXECUTABLE}" -c
    "from importlib.metadata import distribution as d; print(d('nvidia-cutlass').locate_file('cutlass_library/source'))"
    OUTPUT_VARIABLE cutlass_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_path(WARPSMITH_CUTLASS_INCLUDE cute/arch/tmem_allocator_sm100.hpp
          HINTS ${CUTLASS_ROOT} ENV CUTLASS_ROOT "${PROJECT_SOURCE_DIR}/.deps/cutlass"
                ${cutlass_package}
          PATHS ENV CONDA_PREFIX /usr/local/cutlass /opt/cutlass
          PATH_SUFFIXES include
          DOC "The folder that holds cute/ and cutlass/")

set(cutlass_version "")
if(EXISTS "${WARPSMITH_CUTLASS_INCLUDE}/cutlass/version.h")
  file(STRINGS "${WARPSMITH_CUTLASS_INCLUDE}/cutlass/version.h" cutlass_version
       REGEX "^#define CUTLASS_(MAJOR|MINOR) ")
  string(REGEX MATCHALL "[0-9]+" cutlass_version "${cutlass_version}")
  list(JOIN cutlass_version "." cutlass_version)
endif()
if(NOT cutlass_version VERSION_GREATER_EQUAL 4.2)
  unset(WARPSMITH_CUTLASS_INCLUDE CACHE)
  message(STATUS "Block utilities: off, as CUTLASS 4.2 or later was not found. "
                 "Run scripts/install-cutlass.sh .deps/cutlass, or set CUTLASS_ROOT.")
  return()
endif()

add_library(warpsmith_block INTERFACE)
target_link_libraries(warpsmith_block INTERFACE warpsmith_headers)
target_include_directories(warpsmith_block SYSTEM INTERFACE
                           "$<BUILD_INTERFACE:${WARPSMITH_CUTLASS_INCLUDE}>")
target_compile_options(warpsmith_block INTERFACE
                       $<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:--expt-relaxed-constexpr>)
set(WARPSMITH_HAS_BLOCK ON)
message(STATUS "Block utilities: on CUTLASS ${cutlass_version} in ${WARPSMITH_CUTLASS_INCLUDE}")
