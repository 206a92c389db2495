# For the install from a git URL, where CUTLASS_ROOT names the checkout's CUTLASS for ccache's sake.
# ccache looks for the headers in the clone's .deps too. The build must be able to find pip's.
file(MAKE_DIRECTORY "${PROJECT_SOURCE_DIR}/.deps")
file(CREATE_LINK "$ENV{CUTLASS_ROOT}" "${PROJECT_SOURCE_DIR}/.deps/cutlass" SYMBOLIC)

function(check_cutlass_package)
  if(NOT EXISTS "${cutlass_package}/include/cute/arch/tmem_allocator_sm100.hpp")
    message(FATAL_ERROR "pip's CUTLASS was looked for in '${cutlass_package}'")
  endif()
endfunction()
cmake_language(DEFER CALL check_cutlass_package)
