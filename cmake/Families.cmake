# Sets `known_families`, and `families` to those whose CUDA code is built. A family F is whichever
# exist of src/problems/F*.cpp, src/ops/F/, src/backends/peers/*/F.* and tests/ops/F_test.cu.

set(WARPSMITH_FAMILIES "" CACHE STRING "Build only these families' CUDA code, or none; empty for all")

set(known_families elementwise rowwise reduce scan sort pool conv image matmul attention quant graph
                   field perception)
# A family whose library code calls another's.
set(quant_needs matmul)
set(reduce_needs rowwise)

string(REPLACE "," ";" wanted "${WARPSMITH_FAMILIES}")
if(NOT wanted)
  set(wanted ${known_families})
endif()
list(REMOVE_ITEM wanted none)
foreach(family IN LISTS wanted)
  if(NOT family IN_LIST known_families)
    list(JOIN known_families ", " names)
    message(FATAL_ERROR "WARPSMITH_FAMILIES has '${family}', but the families are ${names}.")
  endif()
  list(APPEND wanted ${${family}_needs})
endforeach()

set(families "")
set(omitted_families "")
foreach(family IN LISTS known_families)
  if(WARPSMITH_HAS_CUDA AND family IN_LIST wanted)
    list(APPEND families ${family})
  else()
    list(APPEND omitted_families ${family})
  endif()
endforeach()

# Sets `variable` to the files that the patterns match, with @ as each name in `families`.
function(warpsmith_family_files variable)
  set(found "")
  foreach(family IN LISTS families)
    list(TRANSFORM ARGN REPLACE "@" "${family}" OUTPUT_VARIABLE patterns)
    file(GLOB matches CONFIGURE_DEPENDS ${patterns})
    list(APPEND found ${matches})
  endforeach()
  list(SORT found)
  set(${variable} ${found} PARENT_SCOPE)
endfunction()
