// What can be done with a network and a request, once for each instruction set.
//
// A board's results depend on that board alone, and have the same bits with every instruction set
// and compiler: each sum has one order, no multiply is fused with an add, and libm is not called.
// A pass keeps nothing, so any number of threads may share a network. It throws
// std::invalid_argument for a number that is out of range, and its outputs are then unfinished.
#pragma once

// The files in simd/ use these, which must be read before an instruction set is switched on.
#include <algorithm>
#include <limits>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "board.h"
#include "weights.h"

namespace diplo::kernel {

constexpr float kClosedLogit = -1e30f;

struct Network {
  const Geography& geography;
  Weights weights;
  float temperature;  // Every logit is divided by it.
};

// The rest of `sample_orders`. All but the temperatures are [boards, sets, powers, steps].
struct Draws {
  const float *temperatures, *uniforms;
  int32_t* choices;
  float* log_probs;
};

// Sets of orders that were given, and the steps whose options are to be scored.
struct Lesson {
  const int32_t* choices;
  const uint8_t* is_scored;
};

// For a lesson's scored steps: their options' logits, end to end, and the forecast's surprise at
// each one's choice.
struct Offers {
  std::vector<float> logits, surprises;
};

// Of a loss, with respect to what `offer` returned.
struct Slopes {
  const float *logits, *surprises, *values;
  size_t nb_logits, nb_surprises;
};

// Outputs must start as zeros. `values` is [boards, powers].
struct Passes {
  const char* instruction_set;
  // [boards, candidates], as in `serving_default`.
  void (*score)(const Network&, const Request&, float* logits, float* values);
  void (*draw)(const Network&, const Request&, const Draws&, float* values);
  void (*offer)(const Network&, const Request&, const Lesson&, Offers&, float* values);
  void (*add_gradient)(const Network&, const Request&, const Lesson&, const Slopes&, Weights&);
};

extern const Passes kAvx512, kAvx2, kBaseline;

}  // namespace diplo::kernel

#define DIPLO_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define DIPLO_BEGIN_TARGET(features) \
  DIPLO_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define DIPLO_END_TARGET DIPLO_PRAGMA(clang attribute pop)
#else
#define DIPLO_BEGIN_TARGET(features) \
  DIPLO_PRAGMA(GCC push_options) DIPLO_PRAGMA(GCC target(features))
#define DIPLO_END_TARGET DIPLO_PRAGMA(GCC pop_options)
#endif
