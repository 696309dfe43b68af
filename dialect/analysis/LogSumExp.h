// When attention's gradient can take the weights from the forward pass's log-sum-exp.
#pragma once

#include "dialect/analysis/Bounds.h"

namespace nc {

/// `lse` is `max + log(sum)`, rounded. Up to this size, `exp(score - lse)` is within 2e-6 of the
/// weight. A larger maximum absorbs the logarithm, so the gradient takes that row's softmax again.
constexpr double LargestLse = 64;
static_assert(SafeExponent + 22 < LargestLse, "2^31 bounded scores must have a small lse");

/// The bounds on the score region of `nc.attention` or `nc.attention_grad`.
template <typename Op> Bounds scoreBounds(Op op) {
  std::optional<llvm::APFloat> bound = op.getDotBound();
  return {op.getScore(), bound ? std::optional<double>(bound->convertToFloat()) : std::nullopt};
}

} // namespace nc
