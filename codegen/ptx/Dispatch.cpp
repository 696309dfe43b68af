#include "codegen/ptx/Dispatch.h"

#include "codegen/ptx/common/Decode.h"
#include "codegen/ptx/common/Schedules.h"
#include "codegen/ptx/sm80/Schedules.h"
#include "codegen/ptx/sm90/Schedules.h"
#include "dialect/analysis/Kernels.h"

using llvm::StringRef;

namespace nc::ptx {
namespace {

/// The kinds of one anchor, by the instruction that multiplies.
struct Kinds {
  llvm::StringLiteral fma, mma, wgmma;
};
constexpr Kinds MatmulKinds{"matmul_fma", "matmul_mma", "matmul_wgmma"};
constexpr Kinds AttentionKinds{"attention_fma", "attention_mma", "attention_wgmma"};
constexpr Kinds GradientKinds{"attention_grad_fma", "attention_grad_mma", "attention_grad_wgmma"};
constexpr llvm::StringLiteral StreamedKind = "matmul_streamed";

/// The generations that could serve a problem. Every GPU has sm80's schedules.
class Generations {
public:
  template <typename Problem>
  Generations(KernelBuilder &builder, const Kinds &kinds, const Problem &problem, bool tensorCores)
      : valid{tensorCores ? kinds.mma : kinds.fma}, builder(builder), kinds(kinds) {
    if (tensorCores && builder.target.hasWgmma()) {
      valid.push_back(kinds.wgmma);
      whyNotSm90 = sm90::whyNot(problem);
    }
  }

  /// The kind of the newest one that can.
  StringRef newest() const {
    if (!whyNotSm90.empty())
      builder.choices.because("wgmma cannot serve it, since " + whyNotSm90);
    else if (llvm::is_contained(valid, kinds.wgmma))
      return kinds.wgmma;
    else if (valid.front() == kinds.fma)
      builder.choices.because(builder.target.isAmpereOrLater()
                                  ? "it reads f32, which tensor cores would round"
                                  : "this GPU has no tensor cores for bf16");
    return valid.front();
  }

  bool isSm90(StringRef kind) const {
    builder.info.wgmma =
        kind == kinds.wgmma &&
        builder.require(whyNotSm90.empty(), kind + " cannot serve it, since " + whyNotSm90);
    return builder.info.wgmma;
  }

  bool decideSm90() const {
    return isSm90(builder.choices.kind(valid, [&] { return newest(); }));
  }

  llvm::SmallVector<StringRef> valid;

private:
  KernelBuilder &builder;
  const Kinds &kinds;
  StringRef whyNotSm90;
};

void buildMatmul(KernelBuilder &builder, MatmulOp op) {
  MatmulProblem problem(builder, op);
  Generations generations(builder, MatmulKinds, problem, problem.tensorCores());
  if (canStream(op))
    generations.valid.push_back(StreamedKind);
  StringRef kind = builder.choices.kind(generations.valid, [&]() -> StringRef {
    if (!canStream(op) || !prefersStreaming(op))
      return generations.newest();
    builder.choices.because("with " + llvm::Twine(problem.rows) +
                            " rows, the time goes into reading the matrix once");
    return StreamedKind;
  });
  if (std::max({problem.batches * problem.rows, problem.depth, problem.columns}) > INT32_MAX / 2) {
    builder.refusal = "a side of its matmul is longer than 2^30";
    return;
  }
  if (kind == StreamedKind) {
    buildStreamedMatmul(builder, op);
    return;
  }
  problem.stage(builder);
  (generations.isSm90(kind) ? sm90::buildMatmul : sm80::buildMatmul)(builder, problem);
}

void buildAttention(KernelBuilder &builder, AttentionOp op) {
  AttentionProblem problem(builder, op);
  bool isSm90 = Generations(builder, AttentionKinds, problem, problem.tensorCores).decideSm90();
  (isSm90 ? sm90::buildAttention : sm80::buildAttention)(builder, problem, op);
}

void buildAttentionGrad(KernelBuilder &builder, AttentionGradOp op) {
  GradientProblem problem(builder, op);
  bool isSm90 = Generations(builder, GradientKinds, problem, problem.tensorCores).decideSm90();
  buildStatistics(builder, problem);
  if (!problem.bounded())
    sm80::redoLargeRows(builder, problem);
  auto results =
      llvm::map_to_vector(op.getResults().drop_back(op.getDcaptures().size()),
                          [&](mlir::Value result) { return builder.placeFor(storedForm(result)); });
  (isSm90 ? sm90::buildAttentionGrad : sm80::buildAttentionGrad)(builder, problem, results);
  sm80::buildCaptureGradients(builder, problem);
}

} // namespace

void buildKernel(KernelBuilder &builder) {
  Choices &choices = builder.choices;
  if (mlir::Operation *anchor = anchorOf(builder.kernel))
    llvm::TypeSwitch<mlir::Operation *>(anchor)
        .Case([&](MatmulOp op) { buildMatmul(builder, op); })
        .Case([&](AttentionOp op) { buildAttention(builder, op); })
        .Case([&](AttentionGradOp op) { buildAttentionGrad(builder, op); })
        .Case([&](ScatterAddOp op) {
          choices.kind("scatter_add");
          buildScatterAdd(builder, op);
        })
        .Case<ScatterOp, TopkOp>([&](auto op) {
          choices.kind(op->getName().stripDialect());
          buildLines(builder, op);
        })
        .Case([&](CacheWriteOp op) {
          choices.kind("cache_write");
          buildCacheWrite(builder, op);
        })
        .Case([&](CachedAttentionOp op) {
          choices.kind("cached_attention");
          buildCachedAttention(builder, op);
        })
        .Default([&](mlir::Operation *op) {
          choices.kind(op->getName().stripDialect());
          builder.refusal = "there is no schedule for " + op->getName().getStringRef().str();
        });
  else
    choices.kind("map");
  if (builder.refusal.empty())
    builder.finish();
}

} // namespace nc::ptx
