// The kernel's side of programmatic dependent launch (PDL). Before sm_90 these do nothing.
#pragma once

namespace warpsmith::detail {

/// Waits for all that the previous kernel writes.
__device__ inline void pdl_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets the next kernel start, if it is launched as a dependent.
__device__ inline void pdl_trigger() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// At most two kernels of a chain are resident.
__device__ inline void pdl_wait_then_trigger() {
  pdl_wait();
  pdl_trigger();
}

/// Any number may be.
__device__ inline void pdl_trigger_then_wait() {
  pdl_trigger();
  pdl_wait();
}

}  // namespace warpsmith::detail
