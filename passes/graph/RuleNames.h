// The names of the graph passes' rules, as `--disable` and remarks spell them.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace nc::rule {

constexpr llvm::StringLiteral RaiseRmsNorm = "raise-rms-norm";
constexpr llvm::StringLiteral RaiseLayerNorm = "raise-layer-norm";
constexpr llvm::StringLiteral RaiseL2Norm = "raise-l2-norm";
constexpr llvm::StringLiteral RaiseSoftcap = "raise-softcap";
constexpr llvm::StringLiteral RaiseSoftmax = "raise-softmax";
constexpr llvm::StringLiteral RaiseShift = "raise-shift";
constexpr llvm::StringLiteral RaiseRope = "raise-rope";
constexpr llvm::StringLiteral RaiseAttention = "raise-attention";
constexpr llvm::StringLiteral RaiseLoss = "raise-loss";

constexpr llvm::StringLiteral FuseSoftcap = "fuse-softcap";
constexpr llvm::StringLiteral FuseLossSoftcap = "fuse-loss-softcap";
constexpr llvm::StringLiteral FuseGain = "fuse-gain";
constexpr llvm::StringLiteral FuseQkNorm = "fuse-qk-norm";
constexpr llvm::StringLiteral FuseRope = "fuse-rope";
constexpr llvm::StringLiteral BoundDot = "bound-dot";

} // namespace nc::rule
