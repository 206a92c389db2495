find_package(CLI11 REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(Threads REQUIRED)
find_path(FFI_INCLUDE_DIR ffi.h PATH_SUFFIXES ffi REQUIRED)
find_library(FFI_LIBRARY ffi REQUIRED)

if(WARPSMITH_HAS_CUDA)
  add_subdirectory(deploy)
  add_subdirectory(ops)
endif()

# Loops over whole arrays, which nvcc also compiles for the GPU.
warpsmith_family_files(portable_loops problems/@.cpp problems/@_*.cpp)
list(APPEND portable_loops judge/inspect.cpp problems/foreign.cpp problems/generators.cpp problems/product.cpp)

list(TRANSFORM families REPLACE ".+" "WARPSMITH_FAMILY(\\0)" OUTPUT_VARIABLE lines)
list(JOIN lines "\n" lines)
file(CONFIGURE OUTPUT generated/families.inc CONTENT "${lines}\n")
set_source_files_properties(problems/catalog.cpp PROPERTIES
  INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}/generated")

foreach(kind css js)
  file(READ report/page.${kind} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page.${kind})
endforeach()
configure_file(report/assets.cpp.in generated/report_assets.cpp @ONLY)

# The judge loads libwarpsmith at run time, like any other solution, and does not link it.
add_library(warpsmith_judge SHARED
  ${portable_loops}
  backends/backend.cpp
  backends/c_call.cpp
  backends/c_stub.cpp
  backends/compiler.cpp
  backends/cpu.cpp
  backends/cuda.cpp
  backends/installation.cpp
  backends/native.cpp
  backends/peer.cpp
  backends/python.cpp
  backends/python_problem.cpp
  backends/python_stub.cpp
  backends/source_file.cpp
  backends/station.cpp
  backends/triton.cpp
  core/files.cpp
  core/memory.cpp
  core/npy.cpp
  core/process.cpp
  core/shared_memory.cpp
  core/text.cpp
  judge/arguments.cpp
  judge/bounds.cpp
  judge/case_arrays.cpp
  judge/case_plan.cpp
  judge/checker.cpp
  judge/comparison.cpp
  judge/expected.cpp
  judge/guarded_array.cpp
  judge/host_device.cpp
  judge/json_reader.cpp
  judge/judge.cpp
  judge/pattern.cpp
  judge/profile.cpp
  judge/report.cpp
  judge/result.cpp
  judge/result_csv.cpp
  judge/result_json.cpp
  judge/runner.cpp
  judge/service.cpp
  judge/shard.cpp
  judge/size_request.cpp
  judge/statistics.cpp
  judge/table.cpp
  judge/trial.cpp
  judge/worker.cpp
  judge/worker_client.cpp
  problems/catalog.cpp
  problems/problem.cpp
  report/bars.cpp
  report/case_table.cpp
  report/markup.cpp
  report/page.cpp
  report/roofline.cpp
  "${CMAKE_CURRENT_BINARY_DIR}/generated/report_assets.cpp")
target_include_directories(warpsmith_judge PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>")
target_include_directories(warpsmith_judge SYSTEM PRIVATE "${FFI_INCLUDE_DIR}")
target_compile_definitions(warpsmith_judge PUBLIC
  WARPSMITH_HAS_CUDA=$<BOOL:${WARPSMITH_HAS_CUDA}>
  WARPSMITH_LIBRARY_SUFFIX="${CMAKE_SHARED_LIBRARY_SUFFIX}")
target_link_libraries(warpsmith_judge
  PUBLIC warpsmith_headers $<BUILD_INTERFACE:fmt::fmt> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
  PRIVATE Threads::Threads "${FFI_LIBRARY}" ${CMAKE_DL_LIBS})

set(stamp "${CMAKE_CURRENT_BINARY_DIR}/stamp.cpp")
add_custom_target(warpsmith_stamp BYPRODUCTS "${stamp}" VERBATIM
  COMMAND "${CMAKE_COMMAND}" "-DSOURCE=${PROJECT_SOURCE_DIR}" "-DVERSION=${PROJECT_VERSION}"
          "-DOUTPUT=${stamp}" -P "${PROJECT_SOURCE_DIR}/cmake/Stamp.cmake")

add_executable(warpsmith_cli
  cli/compare.cpp
  cli/lineup.cpp
  cli/list.cpp
  cli/main.cpp
  cli/new.cpp
  cli/python_command.cpp
  cli/report.cpp
  cli/run.cpp
  cli/selection.cpp
  cli/suites.cpp
  "${stamp}")
set_target_properties(warpsmith_cli PROPERTIES OUTPUT_NAME warpsmith)
target_link_libraries(warpsmith_cli PRIVATE warpsmith_judge CLI11::CLI11)

include(../cmake/Metal.cmake)

# The judge finds its headers and Python code beside bin and lib.
foreach(folder include python)
  file(RELATIVE_PATH target "${PROJECT_BINARY_DIR}" "${PROJECT_SOURCE_DIR}/${folder}")
  file(CREATE_LINK "${target}" "${PROJECT_BINARY_DIR}/${folder}" SYMBOLIC)
endforeach()

if(WARPSMITH_HAS_CUDA)
  # nvcc's level is the host's alone, where these files mostly build lists of cases.
  string(REPLACE -O3 -O1 CMAKE_CUDA_FLAGS_RELEASE "${CMAKE_CUDA_FLAGS_RELEASE}")
  set_source_files_properties(${portable_loops} PROPERTIES LANGUAGE CUDA COMPILE_OPTIONS --extended-lambda)
  target_sources(warpsmith_judge PRIVATE
    backends/python_timer.cpp judge/cuda_device.cu judge/cuda_survey.cpp)
  target_link_libraries(warpsmith_judge PRIVATE CUDA::cudart_static)
  add_dependencies(warpsmith_cli warpsmith warpsmith_launcher)

  # Each peer is a library of its own, so that the judge runs where a peer is missing.
  function(add_peer name)
    warpsmith_family_files(sources backends/peers/${name}/@.*)
    add_library(warpsmith_peer_${name} SHARED backends/peers/status.cpp ${sources})
    target_include_directories(warpsmith_peer_${name} PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
    target_link_libraries(warpsmith_peer_${name} PRIVATE CUDA::cudart_static ${ARGN})
    add_dependencies(warpsmith_cli warpsmith_peer_${name})
  endfunction()
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    add_peer(cub)
  endif()
  if(TARGET CUDA::cublas)
    add_peer(cublas CUDA::cublas)
  endif()
endif()
