# The host code of the products. The library hides it, so the tests build their own.
set(matmul "${PROJECT_SOURCE_DIR}/src/ops/matmul")
add_executable(products-tests imports_test.cpp layouts_test.cpp plan_test.cpp
  "${matmul}/costs.cpp" "${matmul}/operands.cpp" "${matmul}/plan.cpp" "${matmul}/request.cpp"
  "${PROJECT_SOURCE_DIR}/src/bindings/takeover/imports.cpp")
target_include_directories(products-tests PRIVATE "${PROJECT_SOURCE_DIR}/src" "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(products-tests PRIVATE
  warpsmith_headers warpsmith_cccl CUDA::cudart_static GTest::gmock GTest::gtest_main)
gtest_discover_tests(products-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

function(add_importer kind)
  add_library(${kind}_importer MODULE importer.cpp)
  target_link_options(${kind}_importer PRIVATE ${ARGN})
  string(TOUPPER ${kind} name)
  target_compile_definitions(products-tests PRIVATE ${name}_IMPORTER="$<TARGET_FILE:${kind}_importer>")
  add_dependencies(products-tests ${kind}_importer)
endfunction()
add_importer(lazy LINKER:-z,lazy)
add_importer(eager LINKER:-z,now,-z,relro)
