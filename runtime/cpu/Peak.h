// The arithmetic ceiling of the processor.
#pragma once

namespace nc {

/// FLOP/s of f32 multiply-adds on registers, on this many threads at once. It takes about 30 ms.
double measurePeakFlops(int threads);

} // namespace nc
