// exp for many numbers at once. It gives the same bits on every processor, which libm does not
// promise, and uses vector instructions where the processor has them.
#pragma once

namespace diplo {

constexpr int kExpLanes = 4;

// In place, for numbers that are 0 or less. It works on whole groups of kExpLanes, so there must
// be room after the last. The relative error is under 1e-14, and below -700 the result is 0.
void exponentiate(double* numbers, int count);

}  // namespace diplo
