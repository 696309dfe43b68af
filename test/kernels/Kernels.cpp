// Kernel phases for the runtime's tests. Task i works on element i.
#include <cmath>
#include <cstdint>

#define PHASE(name)                                                                                \
  extern "C" void name(float *const *buffers, int64_t i, float *scratch, float *workspace)

PHASE(add) { buffers[2][i] = buffers[0][i] + buffers[1][i]; }
PHASE(multiply) { buffers[2][i] = buffers[0][i] * buffers[1][i]; }
PHASE(logarithm) { buffers[1][i] = std::log(buffers[0][i]); }
PHASE(exponential) { buffers[1][i] = std::exp(buffers[0][i]); }
PHASE(ones) { buffers[0][i] = 1; }

// Two phases that reverse 64 elements, through the scratch memory and the workspace.
PHASE(reverseIn) {
  auto *mine = static_cast<volatile float *>(scratch);
  *mine = buffers[0][i];
  // Long enough for another thread to spoil it, were it shared.
  for (int pass = 0; pass < 50; ++pass)
    workspace[i] = *mine;
}
PHASE(reverseOut) { buffers[1][i] = workspace[63 - i]; }
