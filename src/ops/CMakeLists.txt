warpsmith_family_files(sources @/*.cu @/*.cpp)
set(hopper_sources ${sources})
list(FILTER hopper_sources INCLUDE REGEX "/sm90_[^/]*$")
list(FILTER sources EXCLUDE REGEX "/sm90_[^/]*$")

add_library(warpsmith SHARED c_entry.cpp ${sources})
add_library(warpsmith::ops ALIAS warpsmith)
target_include_directories(warpsmith PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(warpsmith PUBLIC warpsmith_headers CUDA::cudart_static
                      PRIVATE $<BUILD_INTERFACE:warpsmith_cccl>)
target_link_options(warpsmith PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
                    LINKER:--no-undefined)

if(hopper_sources)
  if(NOT WARPSMITH_HAS_BLOCK)
    message(FATAL_ERROR "The tensor-core ops need CUTLASS's headers. "
                        "Run scripts/install-cutlass.sh .deps/cutlass, or set CUTLASS_ROOT.")
  endif()
  add_library(warpsmith_hopper OBJECT ${hopper_sources})
  set_target_properties(warpsmith_hopper PROPERTIES CUDA_ARCHITECTURES 90a-real)
  target_include_directories(warpsmith_hopper PRIVATE "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(warpsmith_hopper PRIVATE warpsmith_block)
  target_link_libraries(warpsmith PRIVATE warpsmith_hopper)
  # It is built for every architecture, and has wgmma on Hopper.
  set_source_files_properties(conv/toeplitz.cu PROPERTIES
    COMPILE_OPTIONS "-isystem=${WARPSMITH_CUTLASS_INCLUDE};--expt-relaxed-constexpr")
endif()
