# The Python extension, for the first Python of: the one that builds the wheel, Python_EXECUTABLE,
# WARPSMITH_PYTHON, .venv and python3. It is left out if that lacks nanobind, or apache-tvm-ffi,
# which is used only for its dlpack.h: Debian 12's predates the exchange table.

if(NOT Python_EXECUTABLE)
  find_program(interpreter NAMES $ENV{WARPSMITH_PYTHON} "${PROJECT_SOURCE_DIR}/.venv/bin/python" python3
               NO_CACHE)
  set(Python_EXECUTABLE "${interpreter}")
endif()
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
execute_process(COMMAND "${Python_EXECUTABLE}" -c
  "from importlib.metadata import distribution as d; print(d('apache-tvm-ffi').locate_file('tvm_ffi/include'))"
  OUTPUT_VARIABLE dlpack_include OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(nanobind_DIR)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
endif()

if(NOT nanobind_DIR)
  set(obstacle "${Python_EXECUTABLE} has no nanobind")
elseif(NOT EXISTS "${dlpack_include}/dlpack/dlpack.h")
  set(obstacle "${Python_EXECUTABLE} has no apache-tvm-ffi")
elseif(NOT Python_FOUND)
  set(obstacle "${Python_EXECUTABLE} is older than 3.10 or lacks its headers (python3-dev)")
elseif(NOT TARGET CUDA::cublas)
  set(obstacle "the CUDA toolkit lacks cuBLAS's headers")
elseif(omitted_families)
  set(obstacle "WARPSMITH_FAMILIES leaves ops out")
  # One from an earlier build would not load with this library.
  file(GLOB earlier "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/_warpsmith.*")
  if(earlier)
    file(REMOVE ${earlier})
  endif()
endif()
if(obstacle AND SKBUILD)
  message(FATAL_ERROR "The Python functions cannot be built, as ${obstacle}.")
elseif(obstacle)
  message(STATUS "Python functions: off, as ${obstacle}")
  return()
endif()
find_package(nanobind 3 CONFIG REQUIRED)
message(STATUS "Python functions: for ${Python_EXECUTABLE}")

# `launch` is the one part that needs a GPU, so the tests link the rest with a stand-in for it.
add_library(warpsmith_bindings OBJECT dlpack.cpp kernels.cpp launcher.cpp module.cpp torch_shortcut.cpp
  takeover/choice.cpp takeover/cublas_calls.cpp takeover/imports.cpp takeover/takeover.cpp)
# A wheel takes the stable ABI where its Python allows.
set(abi "")
set(nanobind nanobind-static)
if(SKBUILD_SABI_COMPONENT)
  set(abi STABLE_ABI)
  set(nanobind nanobind-static-abi3)
endif()
function(add_extension name launch)
  nanobind_add_module(${name} ${abi} NOMINSIZE NB_SUPPRESS_WARNINGS "${launch}")
  set_target_properties(${name} PROPERTIES OUTPUT_NAME _warpsmith)
  target_link_libraries(${name} PRIVATE warpsmith_bindings ${CMAKE_DL_LIBS})
endfunction()
add_extension(warpsmith_python gpu_launch.cpp)
target_include_directories(warpsmith_bindings PUBLIC "${PROJECT_SOURCE_DIR}/src")
target_include_directories(warpsmith_bindings SYSTEM PUBLIC "${dlpack_include}")
target_link_libraries(warpsmith_bindings PUBLIC warpsmith PRIVATE ${nanobind})
set_target_properties(warpsmith_bindings PROPERTIES CXX_VISIBILITY_PRESET hidden)

if(WARPSMITH_TESTS)
  add_extension(warpsmith_stand_in "${PROJECT_SOURCE_DIR}/tests/bindings/host_launch.cpp")
  set_target_properties(warpsmith_stand_in PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/stand-in")
endif()
