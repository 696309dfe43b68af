// Fits the polynomials that stand in for exp, tanh and their kin.
#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

namespace nc {

/// Coefficients, lowest power first.
using Polynomial = llvm::SmallVector<double, 12>;

/// The shortest polynomial through Chebyshev points of [low, high] whose relative error is below
/// `tolerance`, by default half a unit of f32. Empty if that takes more than `maxTerms` terms. `f`
/// has no zero there.
Polynomial fitPolynomial(llvm::function_ref<double(double)> f, double low, double high,
                         int maxTerms, double tolerance = 0x1p-24);

} // namespace nc
