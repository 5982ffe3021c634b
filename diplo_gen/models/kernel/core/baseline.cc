// SSE2 on x86-64 and NEON on ARM, which every such processor has.
#include "passes.h"

#define DIPLO_LANES 4
#include "simd/entries.h"

namespace diplo::kernel {
const Passes kBaseline = {"baseline", score, draw, offer, add_gradient};
}
