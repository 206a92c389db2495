# For the install from a git URL. pip's CUTLASS lies in a new folder each time, so ccache would know
# none of the tensor-core kernels. This gives the clone the checkout's copy, at the same relative
# path, and checks that the build could have found pip's.
file(MAKE_DIRECTORY "${PROJECT_SOURCE_DIR}/.deps")
file(CREATE_LINK "${CMAKE_CURRENT_LIST_DIR}/../../.deps/cutlass" "${PROJECT_SOURCE_DIR}/.deps/cutlass" SYMBOLIC)

function(check_cutlass_package)
  if(NOT EXISTS "${cutlass_package}/include/cute/arch/tmem_allocator_sm100.hpp")
    message(FATAL_ERROR "pip's CUTLASS was looked for in '${cutlass_package}'")
  endif()
endfunction()
cmake_language(DEFER CALL check_cutlass_package)
