// Tensor-memory arithmetic, on the host: column counts, the pool and the allocator's ledger.

#include <warpsmith/block.cuh>

#include <cutlass/detail/sm100_blockscaled_layout.hpp>
#include <cutlass/detail/sm100_tmem_helper.hpp>

#include "throws.hpp"

namespace block_test::tmem_test {

using namespace cute;
using namespace warpsmith::block;
using Ledger = warpsmith::block::detail::TmemLedger<TmemArch::sm100>;

/// 128 lanes of `N` packed elements.
template <class T, int N>
using Lanes = Layout<Shape<_128, Int<N>>, Stride<TMEM::DP<T>, _1>>;

template <class T, int N>
auto lanes() {
  return make_tensor(make_tmem_ptr<T>(), Lanes<T, N>{});
}

TEST(TmemColumns, CountsWordsWhateverTheElementWidth) {
  EXPECT_EQ((compute_tmem_cols_from_layout<float>(Lanes<float, 96>{}).value), 96);
  EXPECT_EQ((compute_tmem_cols_from_layout<half_t>(Lanes<half_t, 96>{}).value), 48);
  EXPECT_EQ((compute_tmem_cols_from_layout<half_t>(Lanes<half_t, 5>{}).value), 3);
  EXPECT_EQ((compute_tmem_cols_from_layout<std::int8_t>(Lanes<std::int8_t, 96>{}).value), 24);
  EXPECT_EQ((compute_tmem_cols_from_layout<bool>(Lanes<std::int8_t, 96>{}).value), 24);
  EXPECT_EQ((compute_tmem_cols_from_layout<float_e2m1_t>(Lanes<float_e2m1_t, 96>{}).value), 12);
}

TEST(TmemColumns, AgreesWithCutlassOnMmaFragments) {
  using Mma =
      decltype(make_tiled_mma(SM100_MMA_MXF4_SS<float_e2m1_t, float_e2m1_t, float, float_ue4m3_t,
                                                128, 128, 16, UMMA::Major::K, UMMA::Major::K>{}));
  using Scales = cutlass::detail::Sm1xxBlockScaledConfig<16>;
  Tensor sum = partition_fragment_C(Mma{}, Shape<_128, _128>{});
  Tensor scales = make_tensor<Mma::FrgTypeSFA>(
      shape(Scales::deduce_smem_layoutSFA(Mma{}, Shape<_128, _128, _256>{})));
  const int sum_columns = compute_tmem_cols_from_layout<float>(sum.layout());
  const int scale_columns = compute_tmem_cols_from_layout<float_ue4m3_t>(scales.layout());
  EXPECT_EQ(sum_columns, 128);
  EXPECT_EQ(scale_columns, 16);
  using cutlass::detail::find_tmem_tensor_col_offset;
  constexpr int kSumOffset = find_tmem_tensor_col_offset(decltype(sum){});
  constexpr int kScaleOffset = find_tmem_tensor_col_offset(decltype(scales){});
  EXPECT_EQ(sum_columns, kSumOffset);
  EXPECT_EQ(scale_columns, kScaleOffset);
  EXPECT_EQ((get_num_tmem_alloc_cols<false>(sum, scales, scales).value), 160);
  EXPECT_EQ((get_num_tmem_alloc_cols(sum, scales, scales).value), 256);
}

TEST(TmemColumns, RoundsUpToAPowerOfTwoFrom32) {
  EXPECT_EQ((get_num_tmem_alloc_cols(lanes<float, 1>()).value), 32);
  EXPECT_EQ((get_num_tmem_alloc_cols(lanes<float, 32>()).value), 32);
  EXPECT_EQ((get_num_tmem_alloc_cols(lanes<float, 33>()).value), 64);
  EXPECT_EQ((get_num_tmem_alloc_cols<false>(lanes<float, 33>()).value), 33);
  EXPECT_EQ((get_num_tmem_alloc_cols(lanes<float, 256>(), lanes<half_t, 2>()).value), 512);
  EXPECT_EQ((get_num_tmem_alloc_cols(lanes<float, 256>(), lanes<float, 256>()).value), 512);
}

TEST(TmemPool, HandsOutConsecutiveColumnsWithoutPadding) {
  TmemBufferPool pool(make_tmem_ptr<float>(128), 128);
  EXPECT_EQ(pool.allocate(5).get(), 128U);
  EXPECT_EQ(pool.allocate<half_t>(Lanes<half_t, 64>{}).get(), 133U);
  Tensor tensor = pool.allocate_tensor<half_t>(Lanes<half_t, 16>{});
  EXPECT_EQ(tensor.data().get(), 165U);
  EXPECT_EQ(size(tensor).value, 128 * 16);
  EXPECT_EQ(pool.base_ptr().get(), 128U);
  EXPECT_EQ(pool.total_cols(), 128);
  EXPECT_EQ(pool.current_offset(), 45);
  EXPECT_EQ(pool.remaining_cols(), 83);
}

TEST(TmemPool, SaysWhatWasWantedAndWhatIsLeft) {
  TmemBufferPool pool(make_tmem_ptr<float>(), 64);
  pool.allocate(40);
  EXPECT_THAT([&] { pool.allocate(25); }, throws("25 columns wanted, but 24 of 64 are left"));
  EXPECT_THAT([&] { pool.allocate(0); }, throws("0 columns wanted"));
  EXPECT_THAT([&] { pool.allocate(-8); }, throws("-8 columns wanted"));
  EXPECT_EQ(pool.allocate(24).get(), 40U);
  EXPECT_THAT([] { TmemBufferPool(make_tmem_ptr<float>(), 513); }, throws("the size is 513"));
}

TEST(TmemLedger, AllocatesOnlyPowersOfTwoFrom32To512) {
  for (int columns = -32; columns <= 1024; ++columns) {
    Ledger ledger(0);
    if (columns == 32 || columns == 64 || columns == 128 || columns == 256 || columns == 512) {
      ledger.allocate(columns);
      EXPECT_EQ(ledger.free(0), columns);
    } else {
      EXPECT_THAT([&] { ledger.allocate(columns); },
                  throws("cannot allocate " + std::to_string(columns) + " columns"));
    }
  }
}

TEST(TmemLedger, KeepsTheTotalWithinCapacity) {
  Ledger ledger(256);
  ledger.allocate(128);
  EXPECT_THAT([&] { ledger.allocate(256); }, throws("256 columns wanted, but 384 of 512"));
  ledger.allocate(128);
  EXPECT_EQ(ledger.free(256), 256);
  ledger.allocate(64);
  ledger.relinquish();
  EXPECT_THAT([&] { ledger.allocate(32); }, throws("after relinquish_alloc_permit"));
}

TEST(TmemLedger, RefusesAnAllocationThatGrows) {
  Ledger ledger(0);
  ledger.allocate(64);
  ledger.free(0);
  EXPECT_THAT([&] { ledger.allocate(128); }, throws("128 columns wanted after 64"));
}

TEST(TmemLedger, FreesOnlyWhatIsHeld) {
  Ledger ledger(0);
  ledger.allocate(64);
  ledger.allocate(32);
  EXPECT_THAT([&] { ledger.free(128); }, throws("cannot free 128 columns, as 96 are held"));
  EXPECT_THAT([&] { ledger.free(0); }, throws("cannot free 96 columns at once"));
  EXPECT_EQ(ledger.free(32), 32);
  EXPECT_EQ(ledger.free(0), 64);
  EXPECT_THAT([&] { ledger.free(0); }, throws("none are held"));
}

}  // namespace block_test::tmem_test
