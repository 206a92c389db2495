find_package(GTest REQUIRED)
include(GoogleTest)

function(warpsmith_add_tests name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(${name} PRIVATE warpsmith_judge GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endfunction()

warpsmith_add_tests(judge-tests
  judge/axis_plan_test.cpp
  judge/checker_test.cpp
  judge/problem_test.cpp
  judge/profile_test.cpp
  judge/results_test.cpp
  judge/shortcuts_test.cpp
  judge/sizes_test.cpp
  judge/text_test.cpp)

add_subdirectory(metal)

if(WARPSMITH_HAS_CUDA)
  add_subdirectory(deploy)
  if("matmul" IN_LIST families)
    add_subdirectory(products)
  endif()
  warpsmith_family_files(sources ops/@_test.cu ops/@_*_test.cu)
  if(sources)
    warpsmith_add_tests(ops-tests ${sources})
    target_link_libraries(ops-tests PRIVATE warpsmith)
    target_compile_options(ops-tests PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda>)
    # With no GPU to run on, one architecture shows that they compile. The library has both.
    if(WARPSMITH_ARCH_IS_GUESSED)
      set_target_properties(ops-tests PROPERTIES CUDA_ARCHITECTURES 90a-real)
    endif()
  endif()
endif()

# The stand-in's GPUs need both architectures, and it reads what nvcc 13.0 generates.
if("80" IN_LIST CMAKE_CUDA_ARCHITECTURES AND "90a-real" IN_LIST CMAKE_CUDA_ARCHITECTURES
   AND CMAKE_CUDA_COMPILER_VERSION MATCHES "^13\\.0")
  add_subdirectory(launches)
elseif(WARPSMITH_HAS_CUDA)
  message(STATUS "Launch tests: off, as they need nvcc 13.0 and a build for both 80 and 90")
endif()

if(WARPSMITH_EXAMPLES AND WARPSMITH_HAS_BLOCK)
  add_subdirectory(block)
endif()

# The judge compiles these itself, but only where there is a GPU to run them.
if(WARPSMITH_HAS_CUDA AND WARPSMITH_EXAMPLES)
  file(GLOB solutions CONFIGURE_DEPENDS gallery/*.cu ../examples/own-problem/*.cu)
  add_library(gpu_solutions OBJECT ${solutions})
  target_link_libraries(gpu_solutions PRIVATE warpsmith_headers)
  set_target_properties(gpu_solutions PROPERTIES CUDA_ARCHITECTURES 90-virtual)
endif()
