// Products of matrices. The tiles suit the registers, and no result depends on them.
#pragma once

#include "simd/floats.h"

#define DIPLO_LAMBDA __attribute__((always_inline))

namespace diplo::kernel {
namespace {

constexpr int kRowTile = kLanes == 16 ? 9 : 3;  // Either divides the 81 locations.
constexpr int kDepthTile = kLanes == 16 ? 16 : kLanes / 2;

// Calls finish(row, pack, start(row, pack) + row_of(row) x matrix) for each pack of each row.
// row_of gives as many floats as the matrix has rows.
template <int kTile, typename RowOf, typename Start, typename Finish>
DIPLO_INLINE void multiply(int nb_rows, RowOf row_of, const Matrix& matrix, Start start,
                           Finish finish) {
  const int depth = matrix.nb_rows(), nb_packs = matrix.nb_packs();
  for (int first = 0; first < nb_rows; first += kTile) {
    // A short tile repeats its last row.
    const auto row_at = [&](int place)
                            DIPLO_LAMBDA { return std::min(first + place, nb_rows - 1); };
    decltype(row_of(0)) rows[kTile];
    DIPLO_UNROLL for (int place = 0; place < kTile; ++place) rows[place] = row_of(row_at(place));
    for (int pack = 0; pack < nb_packs; ++pack) {
      Floats sums[kTile];
      DIPLO_UNROLL for (int place = 0; place < kTile; ++place) {
        sums[place] = start(row_at(place), pack);
      }
      const Pack* column = matrix[0] + pack;
      // If this is unrolled, GCC reorders its terms and runs out of registers.
      for (ptrdiff_t term = 0; term < depth; ++term) {
        const Floats factors = load(column[term * nb_packs]);
        DIPLO_UNROLL for (int place = 0; place < kTile; ++place) {
          sums[place] += rows[place][term] * factors;
        }
      }
      DIPLO_UNROLL for (int place = 0; place < kTile; ++place) {
        if (first + place < nb_rows) finish(first + place, pack, sums[place]);
      }
    }
  }
}

// product = start + row x matrix. `start` may be null.
inline void multiply_row(const Pack* row, const Matrix& matrix, const Pack* start, Pack* product) {
  multiply<1>(
      1, [=](int) DIPLO_LAMBDA { return floats_of(row); }, matrix,
      [=](int, int pack) DIPLO_LAMBDA { return start ? load(start[pack]) : zeros(); },
      [=](int, int pack, const Floats& sum) DIPLO_LAMBDA { store(product[pack], sum); });
}

// The gradient of `multiply`'s matrix: adds each row's input times the slopes of its output.
template <typename RowOf, typename SlopesOf>
DIPLO_INLINE void add_outer_products(int nb_rows, RowOf row_of, SlopesOf slopes_of,
                                     Matrix& gradient) {
  for (int first = 0; first < gradient.nb_rows(); first += kDepthTile) {
    for (int pack = 0; pack < gradient.nb_packs(); ++pack) {
      Floats sums[kDepthTile];
      DIPLO_UNROLL for (int place = 0; place < kDepthTile; ++place) sums[place] = zeros();
      for (int row = 0; row < nb_rows; ++row) {
        const float* inputs = row_of(row) + first;
        const Floats slopes = load(slopes_of(row)[pack]);
        DIPLO_UNROLL for (int place = 0; place < kDepthTile; ++place) {
          sums[place] += inputs[place] * slopes;
        }
      }
      DIPLO_UNROLL for (int place = 0; place < kDepthTile; ++place) {
        gradient[first + place][pack] += sums[place];
      }
    }
  }
}

inline void add_outer_product(const Pack* row, const Pack* slopes, Matrix& gradient) {
  add_outer_products(
      1, [=](int) DIPLO_LAMBDA { return floats_of(row); }, [=](int) DIPLO_LAMBDA { return slopes; },
      gradient);
}

// Three sums at once, since each add has to wait for the one before it.
template <typename TermOf>
DIPLO_INLINE Floats sum_over_locs(TermOf term_of) {
  Floats first = zeros(), second = zeros(), third = zeros();
  for (int row = 0; row < kLocs; row += 3) {
    first += term_of(row);
    second += term_of(row + 1);
    third += term_of(row + 2);
  }
  return first + second + third;
}

}  // namespace
}  // namespace diplo::kernel
