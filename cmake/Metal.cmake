# The Metal back end. All of it but the driver builds everywhere, so that the tests can run it.

set(METAL_CPP "" CACHE PATH "Apple's metal-cpp, the folder that holds Metal/Metal.hpp")
set(metal "${PROJECT_SOURCE_DIR}/src/backends/metal")

file(GLOB shaders CONFIGURE_DEPENDS "${metal}/shaders/*.h" "${metal}/shaders/*.metal")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shaders})
set(shader_table "")
foreach(shader IN LISTS shaders)
  cmake_path(GET shader FILENAME name)
  file(READ "${shader}" text)
  string(APPEND shader_table "  if (name == \"${name}\") return R\"shader(${text})shader\";\n")
endforeach()
file(CONFIGURE OUTPUT generated/metal_shaders.cpp CONTENT [[
#include <string_view>
namespace warpsmith::detail::metal {
std::string_view embedded_shader(std::string_view name) {
@shader_table@  return {};
}
}
]] @ONLY)

warpsmith_join_sources(metal_backend metal.cpp
  "${metal}/backend.cpp"
  "${metal}/built_in.cpp"
  "${metal}/formula.cpp"
  "${metal}/geometry.cpp"
  "${metal}/sources.cpp"
  "${metal}/user_shader.cpp")
target_sources(warpsmith_judge_plain PRIVATE ${metal_backend}
  "${CMAKE_CURRENT_BINARY_DIR}/generated/metal_shaders.cpp")

add_library(warpsmith_metal_worker OBJECT EXCLUDE_FROM_ALL "${metal}/session.cpp" "${metal}/worker.cpp")
target_link_libraries(warpsmith_metal_worker PUBLIC warpsmith_judge)

if(NOT APPLE)
  return()
endif()
set(metal_cpp "${METAL_CPP}")
if(NOT metal_cpp)
  set(metal_cpp "${PROJECT_SOURCE_DIR}/.deps/metal-cpp")
endif()
if(EXISTS "${metal_cpp}/Metal/Metal.hpp")
  add_executable(warpsmith-metal "${metal}/apple_driver.cpp")
  target_include_directories(warpsmith-metal SYSTEM PRIVATE "${metal_cpp}")
  # metal-cpp calls members of null pointers, as Objective-C may.
  target_compile_options(warpsmith-metal PRIVATE -fno-delete-null-pointer-checks)
  target_link_libraries(warpsmith-metal PRIVATE warpsmith_metal_worker
    "-framework Foundation" "-framework Metal")
  add_dependencies(warpsmith_cli warpsmith-metal)
  set_target_properties(warpsmith-metal PROPERTIES INSTALL_RPATH @loader_path/../lib)
  install(TARGETS warpsmith-metal RUNTIME DESTINATION bin)
elseif(METAL_CPP)
  message(FATAL_ERROR "METAL_CPP is ${METAL_CPP}, which has no Metal/Metal.hpp.")
else()
  message(WARNING "Building without Metal. Run scripts/install-metal-cpp.sh .deps/metal-cpp and "
                  "configure again, or give -DMETAL_CPP=PATH.")
endif()
