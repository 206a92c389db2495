find_package(GTest REQUIRED)
include(GoogleTest)

function(warpsmith_add_tests name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(${name} PRIVATE warpsmith_judge GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endfunction()

warpsmith_add_tests(judge-tests
  judge/checker_test.cpp
  judge/problem_test.cpp
  judge/profile_test.cpp
  judge/results_test.cpp
  judge/shortcuts_test.cpp
  judge/sizes_test.cpp
  judge/text_test.cpp)

add_subdirectory(metal)

if(WARPSMITH_HAS_CUDA)
  target_sources(judge-tests PRIVATE judge/axis_plan_test.cpp)
  target_link_libraries(judge-tests PRIVATE warpsmith_cccl)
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
# ctest lists what it skipped by name, so the name gives the reason.
if(NOT WARPSMITH_HAS_CUDA)
  set(lacking a_build_with_CUDA)
elseif(NOT ("80" IN_LIST CMAKE_CUDA_ARCHITECTURES AND "90a-real" IN_LIST CMAKE_CUDA_ARCHITECTURES))
  set(lacking a_build_for_both_80_and_90)
elseif(NOT CMAKE_CUDA_COMPILER_VERSION MATCHES "^13\\.0")
  set(lacking nvcc_13.0)
  message(WARNING "tests/launches is skipped: it needs nvcc 13.0, not ${CMAKE_CUDA_COMPILER_VERSION}.")
endif()
if(lacking)
  add_test(NAME Launches.need_${lacking} COMMAND "${CMAKE_COMMAND}" -E false)
  set_tests_properties(Launches.need_${lacking} PROPERTIES SKIP_RETURN_CODE 1)
else()
  add_subdirectory(launches)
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
