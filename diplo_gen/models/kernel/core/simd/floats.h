// Sixteen floats in registers, however many registers that takes.
//
// The files of this folder are compiled once for each instruction set, with DIPLO_LANES as the
// floats in a register. Their names are private to each unit, so that the linker cannot mix them.
#pragma once

#define DIPLO_INLINE inline __attribute__((always_inline))
#define DIPLO_UNROLL DIPLO_PRAGMA(GCC unroll 16)

namespace diplo::kernel {
namespace {

constexpr int kLanes = DIPLO_LANES, kParts = kPack / kLanes;
using Lanes = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Bits = uint32_t __attribute__((vector_size(4 * kLanes)));

// A pack starts at a multiple of 64 bytes, and so does a row of a matrix.
DIPLO_INLINE Lanes* lanes_of(Pack* packs) { return reinterpret_cast<Lanes*>(packs); }
DIPLO_INLINE const Lanes* lanes_of(const Pack* packs) {
  return reinterpret_cast<const Lanes*>(packs);
}

struct Floats {
  Lanes parts[kParts];
};

#define DIPLO_EACH_PART(expression)                                                           \
  Floats result;                                                                              \
  DIPLO_UNROLL for (int part = 0; part < kParts; ++part) { result.parts[part] = expression; } \
  return result

DIPLO_INLINE Floats zeros() { DIPLO_EACH_PART(Lanes{}); }
DIPLO_INLINE Floats load(const Pack& pack) { DIPLO_EACH_PART(lanes_of(&pack)[part]); }
DIPLO_INLINE Floats operator+(const Floats& left, const Floats& right) {
  DIPLO_EACH_PART(left.parts[part] + right.parts[part]);
}
DIPLO_INLINE Floats operator*(const Floats& left, const Floats& right) {
  DIPLO_EACH_PART(left.parts[part] * right.parts[part]);
}
DIPLO_INLINE Floats operator*(float factor, const Floats& floats) {
  DIPLO_EACH_PART(factor * floats.parts[part]);
}
// What is not a number stays so, and reaches the outputs.
DIPLO_INLINE Floats larger(const Floats& left, const Floats& right) {
  DIPLO_EACH_PART(left.parts[part] < right.parts[part] ? right.parts[part] : left.parts[part]);
}
DIPLO_INLINE Floats relu(const Floats& floats) { return larger(floats, zeros()); }
// `floats` where `upper` is above `lower`, and 0 elsewhere.
DIPLO_INLINE Floats where_above(const Floats& upper, const Floats& lower, const Floats& floats) {
  DIPLO_EACH_PART(upper.parts[part] > lower.parts[part] ? floats.parts[part] : Lanes{});
}

DIPLO_INLINE void store(Pack& pack, const Floats& floats) {
  DIPLO_UNROLL for (int part = 0; part < kParts; ++part) lanes_of(&pack)[part] = floats.parts[part];
}
DIPLO_INLINE void operator+=(Floats& sum, const Floats& term) { sum = sum + term; }
DIPLO_INLINE void operator+=(Pack& sum, const Floats& term) { store(sum, load(sum) + term); }

// For numbers up to 0. Below -60 it gives 0, which keeps slow subnormal numbers out of later sums.
DIPLO_INLINE Lanes exp_of(Lanes x) {
  constexpr float kRounder = 0x1.8p23f;  // Adding it leaves the nearest integer in the low bits.
  // x is k ln 2 + r, where r is small enough for a short series.
  const Lanes shifted = x * 1.44269504f + kRounder, k = shifted - kRounder;
  const Lanes r = x - k * 0.693359375f + k * 2.12194440e-4f, r2 = r * r;
  const Lanes high = (1 / 24.f + r * (1 / 120.f)) + r2 * (1 / 720.f + r * (1 / 5040.f));
  const Lanes series = 1 + (r + r2 * ((0.5f + r * (1 / 6.f)) + r2 * high));
  return x < -60 ? Lanes{} : series * (Lanes)(((Bits)shifted + 127) << 23);
}

// For finite numbers above 0.
DIPLO_INLINE Lanes log_of(Lanes x) {
  constexpr uint32_t kRootOfHalf = 0x3f3504f3;
  // x is 2^k m, where m is within a factor of the root of 2 from 1.
  const Bits shifted = (Bits)x - kRootOfHalf;
  const Lanes k = __builtin_convertvector((Ints)shifted >> 23, Lanes);
  const Lanes m = (Lanes)((shifted & 0x7fffff) + kRootOfHalf);
  const Lanes s = (m - 1) / (m + 1), s2 = s * s;
  const Lanes series = 2 + s2 * (2 / 3.f + s2 * (2 / 5.f + s2 * (2 / 7.f + s2 * (2 / 9.f))));
  return k * 0.693147181f + s * series;
}

#ifdef __clang__
#define DIPLO_SHUFFLE(left, right, ...) __builtin_shufflevector(left, right, __VA_ARGS__)
#else
#define DIPLO_SHUFFLE(left, right, ...) __builtin_shuffle(left, right, Ints{__VA_ARGS__})
#endif

// Halves the terms of each sum, and packs those of two registers into one.
template <int kHalf, int... kLane>
DIPLO_INLINE Lanes fold(Lanes* terms, std::integer_sequence<int, kLane...> lanes) {
  DIPLO_UNROLL for (int index = 0; index < kHalf; ++index) {
    const Lanes left = terms[index], right = terms[index + kHalf];
    terms[index] = DIPLO_SHUFFLE(left, right, (kLane & kHalf ? kLanes + kLane - kHalf : kLane)...) +
                   DIPLO_SHUFFLE(left, right, (kLane & kHalf ? kLanes + kLane : kLane + kHalf)...);
  }
  if constexpr (kHalf > 1) return fold<kHalf / 2>(terms, lanes);
  return terms[0];
}

// The sum of each of sixteen packs. With any registers, floats 8 apart are added first, then 4.
DIPLO_INLINE Floats sums_of(const Pack (&packs)[kPack]) {
  Floats sums;
  for (int part = 0; part < kParts; ++part) {
    Lanes terms[kLanes];
    DIPLO_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
      Floats floats = load(packs[part * kLanes + lane]);
      DIPLO_UNROLL for (int half = kParts / 2; half > 0; half /= 2) {
        DIPLO_UNROLL for (int low = 0; low < half; ++low) {
          floats.parts[low] += floats.parts[low + half];
        }
      }
      terms[lane] = floats.parts[0];
    }
    sums.parts[part] = fold<kLanes / 2>(terms, std::make_integer_sequence<int, kLanes>());
  }
  return sums;
}

}  // namespace
}  // namespace diplo::kernel
