// What mma and wgmma have in common.
#pragma once

#include "test/ptxsim/isa/Decoder.h"

namespace ptxsim {

/// Eight neighbouring columns of a row.
using Columns = float __attribute__((vector_size(32)));

/// Reads `bytes` of matrix elements. Tensor cores ignore the low 13 bits of a tf32.
void widen(Format format, const void *elements, unsigned bytes, float *values);

inline unsigned elementBytes(Format format) { return format == Tf32 ? 4 : format.bits() / 8; }

/// A warp's 16 rows of A. Each register holds 8 rows of 16 bytes, four lanes to a row; the
/// registers go down first, then across.
void readFragmentA(const Warp &warp, const std::vector<Reg> &registers, Format format,
                   float (&a)[16][32]);

/// d[0..4) = a × b + c[0..4) for 16 × 8 results. A null `c`
/// stands for zeros. A lane holds two neighbouring columns of row lane / 4, and of the row 8 below.
void multiplyTile(Warp &warp, const float (&a)[16][32], const Columns *b, unsigned depth,
                  const Reg *c, const Reg *d);

ActionPtr decodeWarpgroup(Decoder &decoder);

} // namespace ptxsim
