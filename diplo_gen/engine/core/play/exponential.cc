#include "play/exponential.h"

#include <cstdint>
#include <cstring>

namespace diplo {

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
__attribute__((target_clones("avx2", "default")))
#endif
void exponentiate(double* numbers, int count) {
  using Reals = double __attribute__((vector_size(8 * kExpLanes)));
  using Bits = uint64_t __attribute__((vector_size(8 * kExpLanes)));
  constexpr double kLog2E = 1.4426950408889634;
  constexpr double kLn2High = 6.93147180369123816490e-01, kLn2Low = 1.90821492927058770002e-10;
  constexpr double kRounder = 0x1.8p52;  // Adding it leaves the nearest integer in the low bits.
  for (double* group = numbers; group < numbers + count; group += kExpLanes) {
    Reals x;
    std::memcpy(&x, group, sizeof x);
    // x is k ln 2 + r, where r is small enough for a short series.
    const Reals shifted = x * kLog2E + kRounder, k = shifted - kRounder;
    const Reals r = x - k * kLn2High - k * kLn2Low, r2 = r * r, r4 = r2 * r2;
    const Reals low = (1 + r) + r2 * (1 / 2. + r * (1 / 6.));
    const Reals middle = (1 / 24. + r * (1 / 120.)) + r2 * (1 / 720. + r * (1 / 5040.));
    const Reals high = (1 / 40320. + r * (1 / 362880.)) + r2 * (1 / 3628800. + r * (1 / 39916800.));
    const Bits result = (Bits)(low + r4 * (middle + r4 * high)) + ((Bits)shifted << 52);
    const Bits kept = result & (Bits)(x > -700);
    std::memcpy(group, &kept, sizeof kept);
  }
}

}  // namespace diplo
