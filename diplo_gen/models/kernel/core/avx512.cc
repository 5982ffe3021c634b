#include "passes.h"

#ifdef __x86_64__

#define DIPLO_LANES 16
DIPLO_BEGIN_TARGET("avx512f,avx512vl,avx512bw,avx512dq")
#include "simd/entries.h"
DIPLO_END_TARGET

namespace diplo::kernel {
const Passes kAvx512 = {"avx512", score, draw, offer, add_gradient};
}

#endif
