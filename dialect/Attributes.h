// The names of the attributes that make a module a whole model.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace nc::attr {

// On the module.
/// The format version; a module without one is of version 1.
constexpr llvm::StringLiteral Version = "nc.version";
/// A dictionary of the config that the model was traced from.
constexpr llvm::StringLiteral Config = "nc.config";

// On the arguments and results of an entry, which is any public function.
/// By default `argN` or `resultN`. A result named like a parameter or a state replaces it.
constexpr llvm::StringLiteral Name = "nc.name";
/// "parameter", "state", "hyperparameter" or "input", the default.
constexpr llvm::StringLiteral Role = "nc.role";
/// The number that fills an argument that the caller leaves out. State defaults to zero.
constexpr llvm::StringLiteral Default = "nc.default";
/// `array<i64: low, high>`: the runtime refuses an i32 input outside [low, high).
constexpr llvm::StringLiteral Range = "nc.range";
/// On a parameter: derived entries give it no gradient, optimizer state or decay.
constexpr llvm::StringLiteral Frozen = "nc.frozen";
constexpr llvm::StringLiteral BatchAxis = "nc.batch_axis";
constexpr llvm::StringLiteral TimeAxis = "nc.time_axis";

// On an entry.
/// How many of its first results the forward pass gives; see nc-split-backward.
constexpr llvm::StringLiteral ForwardResults = "nc.forward_results";

// Set by passes.
/// On ops that autodiff made, and on launches that hold one.
constexpr llvm::StringLiteral Backward = "nc.backward";
/// On primitives: the name of the composite that they were decomposed from.
constexpr llvm::StringLiteral Origin = "nc.origin";
/// Marks a private function as a kernel.
constexpr llvm::StringLiteral Kernel = "nc.kernel";
/// On a kernel: its `#nc.schedule`, which code generation obeys.
constexpr llvm::StringLiteral Schedule = "nc.schedule";
/// On launches and loops: each result's offset in the frame, or -1 where it lives in a port.
constexpr llvm::StringLiteral Offsets = "nc.offsets";
/// On entries and loops: the size of the body's frame.
constexpr llvm::StringLiteral FrameBytes = "nc.frame_bytes";
/// On loops: where the teams' frames and totals lie in the enclosing frame.
constexpr llvm::StringLiteral TeamOffset = "nc.team_offset";
/// On a loop whose first operand is of i32: a trip whose slice of it starts with 0 adds only zeros
/// to the totals, and what it joins is never looked at. A runtime may leave it out.
constexpr llvm::StringLiteral Skippable = "nc.skippable";
/// On the module: the rank that it is for, and the ranks of the job.
constexpr llvm::StringLiteral Rank = "nc.rank";
constexpr llvm::StringLiteral Ranks = "nc.ranks";
/// On a port that holds one rank's part: `{of = TYPE, rows = N}` or `{of = TYPE, owner = RANK}`.
constexpr llvm::StringLiteral Shard = "nc.shard";

} // namespace nc::attr
