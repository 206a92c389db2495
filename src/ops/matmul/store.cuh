// How results leave the registers of the resident Hopper products.
#pragma once

#include "ops/matmul/slab.cuh"
#include "ops/matmul/wgmma.cuh"

namespace warpsmith::detail::products {

class SlabStore {
 public:
  /// An unused tensor map must still be valid, and then points at `aligned`.
  SlabStore(const Panel& panel, const void* aligned)
      : m_map(can_send(panel) ? map_of(panel) : Map(panel.op, {aligned, 8}, 1, 1, {1, 1}, 0)),
        m_mode(can_send(panel)           ? Mode::tma
               : comes_in_runs(panel, 2) ? Mode::pairs
                                         : Mode::strips) {}

  /// The kernel must end with `cute::tma_store_wait<0>()`.
  template <bool kSplit, int kWidth>
  __device__ void finish(const Panel& panel, Slab<kWidth>& slab, Staging& staging) const {
    if (sends(panel, slab)) return send<kSplit>(panel, slab, staging);
    if (m_mode == Mode::tma) cute::tma_store_wait<0>();
    if constexpr (kSplit) {
      if (m_mode == Mode::pairs) return slab.finish_in_pairs(panel);
    }
    slab.template finish<kSplit>(panel, staging);
  }

  /// For a whole warp: whether `send` can do for `finish`. What infinities leave outside a triangle
  /// must be cleared.
  template <int kWidth>
  __device__ bool sends(const Panel& panel, const Slab<kWidth>& slab) const {
    return m_mode == Mode::tma &&
           (panel.triangle == Triangle::none || __all_sync(kAllLanes, slab.is_finite()));
  }

  template <bool kSplit, int kWidth>
  __device__ void send(const Panel& panel, Slab<kWidth>& slab, Staging& staging) const {
    if (panel.extra.data != nullptr) {
      as_format(kSplit ? Format::f32 : panel.output, panel.extra.data,
                [&](const auto* bias) { add_bias(panel, bias, slab); });
    } else if (panel.alpha != 1) {
#pragma unroll
      for (float& sum : slab.sums) sum *= panel.alpha;
    }
    if (panel.activation == Activation::relu) {
#pragma unroll
      for (float& sum : slab.sums) sum = sum < 0 ? 0 : sum;
    }
    if (kSplit || panel.output == Format::f32) {
      return send_patches<kWidth / 32>(staging, slab.at, slab.at.column / 32,
                                       [&](int i, float* to) { slab.write_strip(i, to); });
    }
    const auto send_as = [&]<class T>(std::type_identity<T>) {
      send_patches<kWidth / 64>(staging, slab.at, slab.at.column / 64, [&](int i, float* to) {
#pragma unroll
        for (int block = 0; block < 4; ++block) {
          std::uint32_t words[4];
#pragma unroll
          for (int w = 0; w < 4; ++w) {
            const float* const pair = slab.sums + 32 * i + 8 * block + 2 * w;
            words[w] = round_pair<T>(pair[0], pair[1]);
          }
          float* const row = to + strip_index(lane_id() % 16, 8 * block + lane_id() / 16 * 4);
          cute::SM90_U32x4_STSM_N::copy(words[0], words[1], words[2], words[3],
                                        *reinterpret_cast<cute::uint128_t*>(row));
        }
      });
    };
    if (panel.output == Format::f16) {
      send_as(std::type_identity<__half>{});
    } else {
      send_as(std::type_identity<__nv_bfloat16>{});
    }
  }

 private:
  enum class Mode { tma, pairs, strips };
  /// The output is described as 16-bit elements, whatever it holds.
  using Map = TileMap<2, kStripRows>;

  static bool can_send(const Panel& panel) {
    const int size = bytes_of(panel.output), run = 16 / size;
    return (panel.input != Format::f32 || size == 4) &&
           (panel.extra.data == nullptr ||
            (panel.extra.pitch == 0 && !panel.gates && comes_in_runs(panel, 2, panel.output))) &&
           !panel.total && panel.activation <= Activation::relu && panel.n % run == 0 &&
           starts_on(output_of(panel), run, size);
  }

  static Map map_of(const Panel& panel) {
    const int halves = bytes_of(panel.output) / 2;
    const Operand c{.data = panel.c,
                    .pitch = panel.c_pitch * halves,
                    .batch = {panel.c_batch.inner * halves, panel.c_batch.outer * halves}};
    return {panel.op, c, panel.m, panel.n * halves, panel.batch, panel.first_matrix};
  }

  /// Sends kPatches of 128 bytes of each row, which `write(i, target)` fills.
  template <int kPatches, class Write>
  __device__ void send_patches(Staging& staging, Corner at, int first, Write write) const {
    const int2 matrix = m_map.find(at.matrix);
#pragma unroll
    for (int i = 0; i < kPatches; ++i) {
      // The last store from this buffer has read it. An odd count ends with the first buffer.
      i == 0 && kPatches % 2 != 0 ? cute::tma_store_wait<0>() : cute::tma_store_wait<1>();
      __syncwarp();
      write(i, staging.strips[i % 2]);
      cute::tma_store_fence();
      __syncwarp();
      if (cute::elect_one_sync()) {
        m_map.store(staging.strips[i % 2], matrix, at.row, first + i);
        cute::tma_store_arrive();
      }
    }
    __syncwarp();  // Or ptxas takes the loop over the tiles for divergent.
  }

  /// Makes the sums alpha * sum + beta * bias.
  template <int kWidth, class T>
  __device__ static void add_bias(const Panel& panel, const T* bias, Slab<kWidth>& slab) {
    struct alignas(2 * sizeof(T)) Pair {
      T at[2];
    };
    bias += panel.offset(panel.extra.batch, slab.at.matrix) + slab.at.column + column_of(0);
    const int columns = static_cast<int>(panel.n) - slab.at.column - column_of(0);
#pragma unroll
    for (int i = 0; i < slab.kCount; i += 4) {
      const Pair pair = 2 * i < columns ? *reinterpret_cast<const Pair*>(bias + 2 * i) : Pair{};
#pragma unroll
      for (int j = i; j < i + 4; ++j) {
        slab.sums[j] =
            fmaf(panel.alpha, slab.sums[j], panel.beta * static_cast<float>(pair.at[j % 2]));
      }
    }
  }

  Map m_map;
  Mode m_mode;
};

}  // namespace warpsmith::detail::products
