# What `cmake --install` and the wheel hold: bin, lib, include and python under one prefix, which
# may be moved. The judge finds the others from lib, so the folders' names are fixed.

include(CMakePackageConfigHelpers)
set(package_folder lib/cmake/warpsmith)

# Each of these that was built is warpsmith::NAME, both installed and under add_subdirectory.
set(components "")
foreach(name headers ops block judge deploy cli)
  set(target warpsmith_${name})
  if(name STREQUAL ops)
    set(target warpsmith)
  endif()
  if(NOT TARGET ${target})
    continue()
  endif()
  list(APPEND components ${name})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS ${target} EXPORT warpsmith
          RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib)
  if(NOT TARGET warpsmith::${name} AND name STREQUAL cli)
    add_executable(warpsmith::cli ALIAS ${target})
  elseif(NOT TARGET warpsmith::${name})
    add_library(warpsmith::${name} ALIAS ${target})
  endif()
endforeach()

# These are loaded at run time, and nothing links to them. A build of the command alone, as
# ./run-bench.sh makes, lacks the Python extension.
set(loaded "")
foreach(name launcher peer_cub peer_cublas python)
  if(TARGET warpsmith_${name})
    list(APPEND loaded warpsmith_${name})
    install(TARGETS warpsmith_${name} LIBRARY DESTINATION lib OPTIONAL)
  endif()
endforeach()

if(APPLE)
  set(origin @loader_path)
else()
  set(origin $ORIGIN)
endif()
set_property(TARGET warpsmith_cli warpsmith_judge ${loaded} APPEND PROPERTY INSTALL_RPATH "${origin}/../lib")
set_target_properties(warpsmith_cli warpsmith_judge ${loaded} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
if(SKBUILD AND TARGET warpsmith_peer_cublas)
  set_property(TARGET warpsmith_peer_cublas APPEND PROPERTY INSTALL_RPATH
               $ORIGIN/../../../nvidia/cu${CUDAToolkit_VERSION_MAJOR}/lib $ORIGIN/../../../nvidia/cublas/lib)
endif()

if(WARPSMITH_HAS_CUDA AND omitted_families)
  list(JOIN omitted_families ", " names)
  install(CODE "message(WARNING \"This library lacks ${names}. ./run-bench.sh -b builds all.\")")
endif()

install(DIRECTORY include/ DESTINATION include)
install(DIRECTORY python/ DESTINATION python PATTERN __pycache__ EXCLUDE)

if(TARGET warpsmith_block)
  # A wheel's prefix is its own, and there the judge's one include folder then serves block.cuh too.
  # In a shared prefix, another CUTLASS must stay undisturbed.
  set(cutlass_folder include/warpsmith-cutlass)
  if(SKBUILD)
    set(cutlass_folder include)
  endif()
  install(DIRECTORY "${WARPSMITH_CUTLASS_INCLUDE}/cute" "${WARPSMITH_CUTLASS_INCLUDE}/cutlass"
          DESTINATION ${cutlass_folder})
  target_include_directories(warpsmith_block SYSTEM INTERFACE $<INSTALL_INTERFACE:${cutlass_folder}>)
endif()

# Copies a shared library that the judge needs into lib, with its system package's licence.
function(warpsmith_bundle library)
  file(REAL_PATH "${library}" file)
  if(NOT file MATCHES "/((lib[a-z]+)\\.so\\.([0-9]+))[.0-9]*$")
    return()
  endif()
  install(PROGRAMS "${file}" DESTINATION lib RENAME ${CMAKE_MATCH_1})
  install(FILES /usr/share/doc/${CMAKE_MATCH_2}${CMAKE_MATCH_3}/copyright
          DESTINATION share/licenses/${CMAKE_MATCH_2} OPTIONAL)
endfunction()

if(SKBUILD)
  find_package(fmt REQUIRED)
  get_target_property(fmt_library fmt::fmt LOCATION)
  warpsmith_bundle("${fmt_library}")
  warpsmith_bundle("${FFI_LIBRARY}")
endif()

install(EXPORT warpsmith NAMESPACE warpsmith:: FILE warpsmith-targets.cmake
        DESTINATION ${package_folder})
configure_file(cmake/warpsmith-config.cmake.in package/warpsmith-config.cmake @ONLY)
write_basic_package_version_file(package/warpsmith-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(DIRECTORY "${PROJECT_BINARY_DIR}/package/" DESTINATION ${package_folder})
install(FILES cmake/TritonKernel.cmake DESTINATION ${package_folder})
