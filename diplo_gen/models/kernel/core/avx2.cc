#include "passes.h"

#ifdef __x86_64__

#define DIPLO_LANES 8
DIPLO_BEGIN_TARGET("avx2")
#include "simd/entries.h"
DIPLO_END_TARGET

namespace diplo::kernel {
const Passes kAvx2 = {"avx2", score, draw, offer, add_gradient};
}

#endif
