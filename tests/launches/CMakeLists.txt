# The library's own objects, linked to a stand-in for CUDA's runtime.
warpsmith_add_tests(launch-tests
  cubins.cpp device.cpp dry_run.cpp runtime_api.cpp scratch_limits.cpp launch_test.cpp stand_in_test.cu
  $<TARGET_OBJECTS:warpsmith>)
if(TARGET warpsmith_hopper)
  target_sources(launch-tests PRIVATE $<TARGET_OBJECTS:warpsmith_hopper>)
endif()
target_include_directories(launch-tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
list(JOIN omitted_families " " omitted)
set_source_files_properties(launch_test.cpp PROPERTIES COMPILE_DEFINITIONS "OMITTED_FAMILIES=\"${omitted}\"")
target_link_options(launch-tests PRIVATE "LINKER:--export-dynamic-symbol=warpsmith_solution_*")
set_target_properties(launch-tests PROPERTIES CUDA_RUNTIME_LIBRARY None)
