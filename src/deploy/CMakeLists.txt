# Static, so that whatever `warpsmith aot` links with it needs nothing installed beside it. Only
# cuda.h's declarations are used: the driver is opened at run time.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/python_entry.cpp$")
warpsmith_join_sources(launcher launcher.cpp ${sources})
add_library(warpsmith_deploy STATIC ${launcher})
add_library(warpsmith::deploy ALIAS warpsmith_deploy)
target_include_directories(warpsmith_deploy PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_include_directories(warpsmith_deploy SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS}
  $<TARGET_PROPERTY:nlohmann_json::nlohmann_json,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(warpsmith_deploy PUBLIC warpsmith_headers PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(warpsmith_deploy PROPERTIES
  EXPORT_NAME deploy ARCHIVE_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")

add_library(warpsmith_launcher MODULE python_entry.cpp)
target_link_libraries(warpsmith_launcher PRIVATE warpsmith_deploy)
target_link_options(warpsmith_launcher PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(warpsmith_launcher PROPERTIES CXX_VISIBILITY_PRESET hidden)

# For another CPU, `warpsmith aot` compiles the launcher itself, from these.
find_path(WARPSMITH_JSON_FOLDER nlohmann/json.hpp REQUIRED HINTS "${nlohmann_json_DIR}/../../../include")
set(sources share/warpsmith/launcher)
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/${sources}")
foreach(folder "${CMAKE_CURRENT_SOURCE_DIR}" "${WARPSMITH_JSON_FOLDER}/nlohmann")
  cmake_path(GET folder FILENAME name)
  file(CREATE_LINK "${folder}" "${PROJECT_BINARY_DIR}/${sources}/${name}" SYMBOLIC)
  install(DIRECTORY "${folder}" DESTINATION ${sources} FILES_MATCHING PATTERN *pp
          PATTERN python_entry.cpp EXCLUDE)
endforeach()
