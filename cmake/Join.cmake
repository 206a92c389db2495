# Sets `variable` to a source file called `name` that includes all the rest, whose private names
# must differ. Most of a file's compile time goes into its headers (fmt, JSON, CUDA, CuTe), and this
# pays for them once. A single file stands for itself.
function(warpsmith_join_sources variable name)
  if(ARGC EQUAL 3)
    set(${variable} "${ARGN}" PARENT_SCOPE)
    return()
  endif()
  # With relative paths, one compiler cache serves checkouts in different places.
  file(REAL_PATH "${CMAKE_CURRENT_BINARY_DIR}" folder)
  set(content "")
  foreach(file IN LISTS ARGN)
    file(REAL_PATH "${file}" file)
    cmake_path(RELATIVE_PATH file BASE_DIRECTORY "${folder}")
    string(APPEND content "#include \"${file}\"\n")
  endforeach()
  file(CONFIGURE OUTPUT "${name}" CONTENT "${content}")
  set(${variable} "${CMAKE_CURRENT_BINARY_DIR}/${name}" PARENT_SCOPE)
endfunction()
