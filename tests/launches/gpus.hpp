// The GPUs that the stand-in runtime has, as devices 0, 1 and so on.
#pragma once

#include <array>
#include <cstddef>

namespace warpsmith::stand_in {

struct Gpu {
  std::size_t shared_per_block() const { return (shared_kib - 1) << 10; }

  const char* name;
  int capability;
  /// Whose cubins it takes. From Hopper on, 80 stands for the PTX of a build for sm_80. On
  /// Blackwell, 90 stands for a build of its own.
  int code;
  int multiprocessors;
  std::size_t shared_kib;  ///< Of a multiprocessor.
  int threads;             ///< Likewise.
  int fp64_ratio;
  bool has_pools = true;
  /// In a green context, those of the whole GPU.
  int all_multiprocessors = multiprocessors;
};

inline constexpr std::array kGpus{
    Gpu{"A100", 80, 80, 108, 164, 2048, 2},
    Gpu{"A100_fractional", 80, 80, 108, 164, 2048, 2, false},
    Gpu{"RTX_3050", 86, 80, 20, 100, 1536, 64},
    Gpu{"Orin_Nano", 87, 80, 4, 164, 1536, 64},
    Gpu{"L40S", 89, 80, 142, 100, 1536, 64},
    Gpu{"H100", 90, 90, 132, 228, 2048, 2},
    Gpu{"H100_PCIe", 90, 90, 114, 228, 2048, 2},
    Gpu{"H100_MIG_slice", 90, 90, 16, 228, 2048, 2},
    Gpu{"H100_green_context", 90, 90, 32, 228, 2048, 2, true, 132},
    Gpu{"H100_from_PTX", 90, 80, 132, 228, 2048, 2},
    Gpu{"B200", 100, 90, 148, 228, 2048, 2},
    Gpu{"RTX_5090", 120, 90, 170, 100, 1536, 64},
    Gpu{"RTX_PRO_6000_from_PTX", 120, 80, 188, 100, 1536, 64},
};

}  // namespace warpsmith::stand_in
