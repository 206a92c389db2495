find_package(CLI11 REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(Threads REQUIRED)
find_path(FFI_INCLUDE_DIR ffi.h PATH_SUFFIXES ffi REQUIRED)
find_library(FFI_LIBRARY ffi REQUIRED)

if(CUDAToolkit_FOUND)
  add_subdirectory(deploy)
endif()
if(WARPSMITH_HAS_CUDA)
  add_subdirectory(ops)
endif()

list(TRANSFORM known_families REPLACE ".+" "WARPSMITH_FAMILY(\\0)" OUTPUT_VARIABLE lines)
list(JOIN lines "\n" lines)
file(CONFIGURE OUTPUT generated/families.inc CONTENT "${lines}\n")

foreach(kind css js)
  file(READ report/page.${kind} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page.${kind})
endforeach()
configure_file(report/assets.cpp.in generated/report_assets.cpp @ONLY)

# The judge's files are of four kinds, so that a build that gains CUDA, or a family's CUDA code,
# compiles again only what that changes. First, those that ask whether the build has CUDA.
set(cuda_aware backends/compiler.cpp core/memory.cpp core/shared_memory.cpp judge/host_device.cpp)
# Those that only a build with CUDA has.
set(cuda_only backends/python_timer.cpp judge/cuda_survey.cpp)
# Loops over whole arrays, which nvcc also compiles for the GPU.
set(loops judge/inspect.cpp judge/marks.cpp problems/foreign.cpp problems/generators.cpp
  problems/product.cpp)
# And the rest, which are the same in every build.
set(plain problems/catalog.cpp problems/problem.cpp)
foreach(folder backends core judge report)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" ${folder}/*.cpp)
  list(REMOVE_ITEM sources ${cuda_aware} ${cuda_only} ${loops})
  warpsmith_join_sources(joined ${folder}.cpp ${sources})
  list(APPEND plain "${joined}")
endforeach()

add_library(warpsmith_judge_settings INTERFACE)
target_include_directories(warpsmith_judge_settings INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_definitions(warpsmith_judge_settings INTERFACE
  WARPSMITH_LIBRARY_SUFFIX="${CMAKE_SHARED_LIBRARY_SUFFIX}")
target_link_libraries(warpsmith_judge_settings INTERFACE
  warpsmith_headers fmt::fmt nlohmann_json::nlohmann_json)

add_library(warpsmith_judge_plain OBJECT ${plain} "${CMAKE_CURRENT_BINARY_DIR}/generated/report_assets.cpp")
target_include_directories(warpsmith_judge_plain PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/generated")
target_include_directories(warpsmith_judge_plain SYSTEM PRIVATE "${FFI_INCLUDE_DIR}")
target_link_libraries(warpsmith_judge_plain PRIVATE warpsmith_judge_settings)
# A file that asks about WARPSMITH_HAS_CUDA belongs in cuda_aware.
target_compile_options(warpsmith_judge_plain PRIVATE -Werror=undef)

# The judge has every problem. Those of a family without CUDA code are compiled for the host alone.
set(host_problems "")
warpsmith_join_sources(portable loops.cpp ${loops})
foreach(family IN LISTS known_families)
  file(GLOB sources CONFIGURE_DEPENDS problems/${family}.cpp problems/${family}_*.cpp)
  warpsmith_join_sources(joined ${family}_problems.cpp ${sources})
  if(family IN_LIST families)
    list(APPEND portable "${joined}")
  else()
    list(APPEND host_problems "${joined}")
  endif()
endforeach()

# The judge loads libwarpsmith at run time, like any other solution, and does not link it.
add_library(warpsmith_judge SHARED ${portable} ${cuda_aware} $<TARGET_OBJECTS:warpsmith_judge_plain>)
target_compile_definitions(warpsmith_judge PRIVATE WARPSMITH_HAS_CUDA=$<BOOL:${WARPSMITH_HAS_CUDA}>)
target_link_libraries(warpsmith_judge
  PUBLIC warpsmith_headers $<BUILD_INTERFACE:warpsmith_judge_settings>
  PRIVATE Threads::Threads "${FFI_LIBRARY}" ${CMAKE_DL_LIBS})

if(host_problems)
  # An archive is linked last. So where both have a template's instance, the linker keeps nvcc's,
  # which serves the host too.
  add_library(warpsmith_host_problems STATIC ${host_problems})
  target_link_libraries(warpsmith_host_problems PRIVATE warpsmith_judge_settings)
  # These files mostly build lists of cases, which -O2 takes twice as long over.
  target_compile_options(warpsmith_host_problems PRIVATE $<$<CONFIG:Release>:-O1>)
  target_link_libraries(warpsmith_judge PRIVATE warpsmith_host_problems)
endif()

set(stamp "${CMAKE_CURRENT_BINARY_DIR}/stamp.cpp")
add_custom_target(warpsmith_stamp BYPRODUCTS "${stamp}" VERBATIM
  COMMAND "${CMAKE_COMMAND}" "-DSOURCE=${PROJECT_SOURCE_DIR}" "-DVERSION=${PROJECT_VERSION}"
          "-DOUTPUT=${stamp}" -P "${PROJECT_SOURCE_DIR}/cmake/Stamp.cmake")

file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
warpsmith_join_sources(cli cli.cpp ${sources})
add_executable(warpsmith_cli ${cli} "${stamp}")
target_compile_options(warpsmith_cli PRIVATE $<$<CONFIG:Release>:-O1>)
set_target_properties(warpsmith_cli PROPERTIES OUTPUT_NAME warpsmith)
target_link_libraries(warpsmith_cli PRIVATE warpsmith_judge CLI11::CLI11)

if(TARGET warpsmith_launcher)
  add_dependencies(warpsmith_cli warpsmith_launcher)
endif()

include(../cmake/Metal.cmake)

# The judge finds its headers and Python code beside bin and lib.
foreach(folder include python)
  file(RELATIVE_PATH target "${PROJECT_BINARY_DIR}" "${PROJECT_SOURCE_DIR}/${folder}")
  file(CREATE_LINK "${target}" "${PROJECT_BINARY_DIR}/${folder}" SYMBOLIC)
endforeach()

if(WARPSMITH_HAS_CUDA)
  # nvcc's level is the host's alone, where these files mostly build lists of cases.
  string(REPLACE -O3 -O1 CMAKE_CUDA_FLAGS_RELEASE "${CMAKE_CUDA_FLAGS_RELEASE}")
  set_source_files_properties(${portable} PROPERTIES LANGUAGE CUDA COMPILE_OPTIONS --extended-lambda)
  target_sources(warpsmith_judge PRIVATE ${cuda_only} judge/cuda_device.cu)
  target_link_libraries(warpsmith_judge PRIVATE CUDA::cudart_static)
  add_dependencies(warpsmith_cli warpsmith)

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
    # It opens cuBLAS at run time: the toolkit's, or in a wheel the one that comes with PyTorch.
    add_peer(cublas ${CMAKE_DL_LIBS})
    get_target_property(cublas_folder CUDA::cublas IMPORTED_LOCATION)
    cmake_path(GET cublas_folder PARENT_PATH cublas_folder)
    set_target_properties(warpsmith_peer_cublas PROPERTIES BUILD_RPATH "${cublas_folder}")
    # A toolkit that pip fetched goes with its scratch folder, which anyone could then make again.
    cmake_path(IS_PREFIX PROJECT_BINARY_DIR "${cublas_folder}" NORMALIZE temporary)
    if(NOT temporary)
      set_target_properties(warpsmith_peer_cublas PROPERTIES INSTALL_RPATH "${cublas_folder}")
    endif()
  endif()
endif()
