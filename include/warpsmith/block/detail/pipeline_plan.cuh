// The arithmetic behind TmaPipeline: who must hear from whom, and where each buffer lies.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include <warpsmith/block/detail/cursor.cuh>
#include <warpsmith/block/multicast.cuh>

namespace warpsmith::block::detail {

/// The CTAs that a set of loads ties together. A CTA may refill a stage once every CTA that it
/// sends to has read that stage. Sharing is symmetric, so those are also the CTAs it must tell.
template <class... Casts>
struct Peers {
  static constexpr int kClusterM = std::max({Casts::kClusterM...});
  static constexpr int kClusterN = std::max({Casts::kClusterN...});
  static constexpr bool kTwoCta = (Casts::kTwoCta || ...);
  static constexpr bool kConsistent =
      ((Casts::kTwoCta == kTwoCta &&
        (Casts::kClusterM * Casts::kClusterN == 1 ||
         (Casts::kClusterM == kClusterM && Casts::kClusterN == kClusterN))) &&
       ...);

  /// How many CTAs (or pairs) share with this one in its row, and in its column.
  static constexpr int kInRow = std::max({(Casts::kDim == Dim::M ? Casts::kCtas : 1)...});
  static constexpr int kInColumn = std::max({(Casts::kDim == Dim::N ? Casts::kCtas : 1)...});
  static constexpr int kCount = multicast_arrive_count(kInColumn, kInRow);

  /// The cluster rank of peer `i`, for `i` below kCount. Peer 0 is the CTA itself.
  CUTE_HOST_DEVICE static constexpr unsigned peer(unsigned rank, unsigned i) {
    const unsigned m = rank % kClusterM;
    const unsigned n = rank / kClusterM;
    return i < kInColumn ? (m + i * (kTwoCta ? 2 : 1)) % kClusterM + n * kClusterM
                         : m + (n + i - kInColumn + 1) % kClusterN * kClusterM;
  }

  /// All peers, a bit for each rank. A pair's leader speaks to both halves of every pair.
  CUTE_HOST_DEVICE static constexpr std::uint16_t mask(unsigned rank) {
    unsigned bits = 0;
    for (int i = 0; i < kCount; ++i) bits |= (kTwoCta ? 3U : 1U) << peer(rank, i);
    return bits;
  }
};

/// How a stage is read, which decides how it is released.
enum class Reader { threads, wgmma, tcgen05 };

template <class Consumer>
constexpr Reader reader_of() {
  // NOLINTNEXTLINE(bugprone-branch-clone): the order matters, as FrgTypeC may not exist.
  if constexpr (!requires { typename Consumer::FrgTypeC; }) {
    return Reader::threads;
  } else if constexpr (std::is_base_of_v<cute::UMMA::tmem_frg_base, typename Consumer::FrgTypeC>) {
    return Reader::tcgen05;
  } else if constexpr (std::is_base_of_v<cute::GMMA::DescriptorIterator,
                                         typename Consumer::FrgTypeA>) {
    return Reader::wgmma;
  } else {
    return Reader::threads;  // The MMA takes A from registers, so threads read it.
  }
}

/// The threads of a Threads<N> or a TiledMMA. For tcgen05, CuTe counts the CTAs instead.
template <class Consumer>
constexpr int threads_of() {
  if constexpr (requires { Consumer::kThreads; }) {
    return Consumer::kThreads;
  } else {
    return decltype(cute::size(Consumer{}))::value;
  }
}

/// The 128-byte swizzle repeats every 1024 bytes, and a buffer must start where it does.
constexpr int kBufferAlignment = 1024;

template <class Load>
constexpr int kBufferBytes =
    cute::round_up(cute::bits_to_bytes(cute::cosize_v<typename Load::SmemLayout> *
                                       cute::sizeof_bits_v<typename Load::Element>),
                   kBufferAlignment);

template <class Load>
constexpr bool has_aligned_stages() {
  constexpr auto kLayout = cute::get_nonswizzle_portion(typename Load::SmemLayout{});
  constexpr int kSecondStage = Load::kStages > 1 ? kLayout(cute::size(kLayout) / Load::kStages) : 0;
  return kSecondStage * cute::sizeof_bits_v<typename Load::Element> % (128 * 8) == 0;
}

template <class... Loads>
constexpr int buffer_offset(int index) {
  int offset = 0;
  ((offset += index-- > 0 ? kBufferBytes<Loads> : 0), ...);
  return offset;
}

}  // namespace warpsmith::block::detail
