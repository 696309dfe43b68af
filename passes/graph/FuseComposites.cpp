// The pass nc-fuse-composites.
#include "dialect/ir/Attention.h"
#include "dialect/ir/Decompose.h"
#include "passes/Passes.h"
#include "passes/Rules.h"
#include "passes/graph/Folds.h"
#include "passes/graph/Mask.h"
#include "passes/graph/RuleNames.h"
#include "passes/graph/Simplify.h"
#include "passes/graph/Term.h"

#include <cmath>

using namespace mlir;

namespace nc {

#define GEN_PASS_DEF_FUSECOMPOSITESPASS
#include "passes/Passes.h.inc"

static void replaceByDecomposition(Operation *op) {
  OpBuilder builder(op);
  Build build(builder, op->getLoc());
  op->replaceAllUsesWith(decompose(build, op));
  op->erase();
}

/// Leaves only primitives in the region of `op`. With the rule off, `op` is decomposed, so that
/// its softcap stands alone. Returns whether `op` is still there.
static bool fuseSoftcaps(Operation *op, StringRef name, const Rules &rules) {
  Block &body = op->getRegion(0).front();
  auto softcaps = llvm::to_vector(body.getOps<SoftcapOp>());
  if (!softcaps.empty() && !rules.enabled(name)) {
    replaceByDecomposition(op);
    return false;
  }
  for (SoftcapOp softcap : softcaps) {
    rules.fired(op, name, llvm::formatv("cap {0:F2}", softcap.getCap().convertToFloat()));
    replaceByDecomposition(softcap);
  }
  return true;
}

/// Says why `softcap` stands alone, if an attention or something like a loss is a few ops away.
static void explainLoneSoftcap(SoftcapOp softcap, const Rules &rules) {
  constexpr size_t MostVisited = 32;
  SetVector<Operation *> near(softcap->user_begin(), softcap->user_end());
  bool followsExp = false;
  for (size_t next = 0; next < std::min(near.size(), MostVisited); ++next) {
    Operation *op = near[next];
    followsExp |= isa<ExpOp>(op);
    if (isa<AttentionOp>(op) && rules.enabled(rule::FuseSoftcap))
      return rules.declined(softcap, rule::FuseSoftcap,
                            "it caps an operand of attention, not the scores");
    if (isa<SoftmaxOp>(op) && rules.enabled(rule::FuseSoftcap))
      return rules.declined(softcap, rule::FuseSoftcap,
                            "the softmax that reads it was not raised to attention");
    if (isa<LogOp>(op) && followsExp && rules.enabled(rule::FuseLossSoftcap))
      return rules.declined(softcap, rule::FuseLossSoftcap,
                            "the log-sum-exp that reads it was not raised to a loss");
    if (isPointwise(op) || isView(op) || isa<ReduceOp>(op))
      near.insert(op->user_begin(), op->user_end());
  }
}

/// What `x` is, inside its table if it has one.
static Value behindTable(Value x) {
  auto table = x.getDefiningOp<TableOp>();
  return table ? table.getBody().front().back().getOperand(0) : x;
}

/// What `x` is but for its sign.
static Value unsignedPart(Value x) {
  x = behindTable(x);
  while (auto negated = x.getDefiningOp<NegOp>())
    x = behindTable(negated.getInput());
  return x;
}

namespace {

/// Proves that two tables are the cosine and the sine of one angle, and so keep lengths.
class RotationProof {
public:
  bool holds(Value cos, Value sin) {
    Operation *a = unsignedPart(cos).getDefiningOp();
    Operation *b = unsignedPart(sin).getDefiningOp();
    if (!a || !b || --steps < 0)
      return false;
    if (isa<CosOp>(a) && isa<SinOp>(b))
      return equal(unsignedPart(a->getOperand(0)), unsignedPart(b->getOperand(0)));
    if (isa<ConstantOp>(a) && isa<ConstantOp>(b))
      return isWithinUnitCircle(cast<ConstantOp>(a), cast<ConstantOp>(b));
    return (isView(a) || isa<ConcatOp>(a)) && sameKind(a, b) &&
           llvm::all_of_zip(a->getOperands(), b->getOperands(),
                            [&](Value x, Value y) { return holds(x, y); });
  }

private:
  /// For tables that were worked out beforehand, and so are rounded.
  static bool isWithinUnitCircle(ConstantOp cos, ConstantOp sin) {
    return llvm::all_of_zip(cos.getValue().getValues<float>(), sin.getValue().getValues<float>(),
                            [](double x, double y) { return x * x + y * y <= 1 + 0x1p-21; });
  }

  /// Each table has its own copy of the angle.
  bool equal(Value x, Value y) {
    if (x == y)
      return true;
    Operation *a = behindTable(x).getDefiningOp();
    Operation *b = behindTable(y).getDefiningOp();
    return a && b && --steps >= 0 && a->getNumRegions() == 0 && a->getNumResults() == 1 &&
           sameKind(a, b) &&
           llvm::all_of_zip(a->getOperands(), b->getOperands(),
                            [&](Value p, Value q) { return equal(p, q); });
  }

  int steps = 1000;
};

/// Moves into one attention op what is done to its q and k, from the last step backwards.
class AttentionFuser {
public:
  AttentionFuser(AttentionOp op, const Rules &rules)
      : op(op), rules(rules), builder(op), b(builder, op.getLoc()) {}

  void run() {
    fuseGains();
    if (fuseNorm()) {
      fuseRope();
    } else if (fuseRope()) {
      fuseGains();
      fuseNorm();
    }
    boundDot();
    skipHiddenKeys();
  }

private:
  void setInputs(const Term &q, const Term &k) {
    op.getQMutable().assign(q.build(b, shapeOf(op.getQ())));
    op.getKMutable().assign(k.build(b, shapeOf(op.getK())));
  }

  /// A gain commutes with RoPE and with the dot product, but not with a norm.
  void fuseGains() {
    if (op.getNorm() || !rules.enabled(rule::FuseGain))
      return;
    Term query(op.getQ());
    Term key(op.getK());
    Scaled q = stripScales(query);
    Scaled k = stripScales(key);
    if (q.term == query && k.term == key)
      return;
    double gain = q.factor * k.factor;
    if (std::isnan(gain) || std::abs(gain) < 1e-6 || std::abs(gain) > 1e6)
      return rules.declined(op, rule::FuseGain, "the gain is so far from 1 that f32 may overflow");
    rules.fired(op, rule::FuseGain, llvm::formatv("gain {0:F4}", gain));
    setInputs(q.term, k.term);
    if (std::optional<APFloat> bound = op.getDotBound())
      op.setDotBound(APFloat(static_cast<float>(bound->convertToFloat() / std::abs(gain))));

    OpBuilder inside = OpBuilder::atBlockBegin(&op.getScore().front());
    Value dot = op.getScore().getArgument(0);
    Value scaled = Build(inside, op.getLoc()).mul(dot, gain);
    dot.replaceAllUsesExcept(scaled, scaled.getDefiningOp());
  }

  static bool isNorm(const Term &term) { return term.as<RmsNormOp>() || term.as<L2NormOp>(); }

  static bool isNormWithGain(const Term &term) {
    return term.as<MulOp>() && llvm::any_of(llvm::seq(2U), [&](unsigned side) {
             return isNorm(term.operand(side)) && !term.operand(1 - side).splat();
           });
  }

  bool decline(StringRef name, const Twine &why) {
    rules.declined(op, name, why);
    return false;
  }

  bool fuseNorm() {
    Term q(op.getQ());
    Term k(op.getK());
    if (op.getNorm() || !rules.enabled(rule::FuseQkNorm))
      return false;
    if (isNormWithGain(q) || isNormWithGain(k))
      return decline(rule::FuseQkNorm, "the op holds no learned gain; on a CPU, fuse-qk-prologue "
                                       "puts the norm and its gain in attention's kernel");
    if (!isNorm(q) && !isNorm(k))
      return false;
    if (!isNorm(q) || !isNorm(k))
      return decline(rule::FuseQkNorm, "only one of q and k is normed");
    auto eps = q.op()->getAttrOfType<FloatAttr>("eps");
    if (q.op()->getName() != k.op()->getName() || eps != k.op()->getAttr("eps"))
      return decline(rule::FuseQkNorm, "q and k have different norms");
    int64_t width = shapeOf(op.getQ()).back();
    if (!q.keepsRows(width) || !k.keepsRows(width))
      return decline(rule::FuseQkNorm, "the norm is not over one head");
    op.setNorm(q.as<RmsNormOp>() ? Norm::Rms : Norm::L2);
    op.setEpsAttr(eps);
    op.setRopeFirst(false);
    rules.fired(op, rule::FuseQkNorm, q.as<RmsNormOp>() ? "rms norm" : "l2 norm");
    setInputs(q.operand(0), k.operand(0));
    return true;
  }

  /// How `term` orders each row of its value, if it holds those rows in order.
  static std::optional<Layout> columnOrder(const Term &term, int64_t width) {
    Layout rows = normalized({{sizeOf(term.value()) / width, width}});
    if (term.size() != sizeOf(term.value()) || compose(rows, term.layout()) != rows)
      return std::nullopt;
    return compose({{width, 1}}, term.layout());
  }

  bool fuseRope() {
    Term query(op.getQ());
    Term key(op.getK());
    auto q = query.as<RopeOp>();
    auto k = key.as<RopeOp>();
    if (!op.getTables().empty() || !rules.enabled(rule::FuseRope) || (!q && !k))
      return false;
    if (!q || !k)
      return decline(rule::FuseRope, "only one of q and k is rotated");
    if (q.getCos() != k.getCos() || q.getSin() != k.getSin())
      return decline(rule::FuseRope, "q and k have different tables");
    // One order of the columns for both, as interleaved pairs leave it, changes no dot product.
    std::optional<Layout> columns = columnOrder(query, shapeOf(q).back());
    if (!columns || columns != columnOrder(key, shapeOf(k).back()) ||
        q.getType() != op.getQ().getType() || k.getType() != op.getK().getType())
      return decline(rule::FuseRope, "the rotation is not along the time axis of each head");
    op.getTablesMutable().assign({q.getCos(), q.getSin()});
    op.setRopeFirst(op.getNorm().has_value());
    rules.fired(op, rule::FuseRope, op.getNorm() ? "before the norm" : "last");
    op.getQMutable().assign(q.getInput());
    op.getKMutable().assign(k.getInput());
    return true;
  }

  /// By Cauchy-Schwarz, as a norm leaves a squared length of at most the width, or 1.
  void boundDot() {
    if (!op.getNorm() || op.getDotBound() || !rules.enabled(rule::BoundDot))
      return;
    ValueRange tables = op.getTables();
    if (!tables.empty() && !op.getRopeFirst() && !RotationProof().holds(tables[0], tables[1]))
      return rules.declined(op, rule::BoundDot,
                            "the tables are not known to be the cosine and sine of one angle");
    int64_t bound = op.getNorm() == Norm::Rms ? shapeOf(op.getQ()).back() : 1;
    op.setDotBound(APFloat(static_cast<float>(bound)));
    rules.fired(op, rule::BoundDot, "at most " + Twine(bound));
  }

  void skipHiddenKeys() {
    ScoreMask mask(op);
    if (!mask.isComplete && !isPlainAttention(op) && !KeyRange::of(op).hidesKeys() &&
        likelyKeys(op).hidesKeys())
      FiniteMask{likelyKeys(op), FiniteMask::Unproved}.noteOn(op);
    if (!rules.enabled(rule::BoundDot) || !mask.isRange() || mask.harden(op))
      return;
    std::optional<FiniteMask> finite = mask.asFiniteMask();
    if (finite)
      finite->noteOn(op);
    rules.declined(op, rule::BoundDot,
                   Twine("a large score could outweigh the finite mask, so ") +
                       (finite ? "a GPU computes" : "kernels compute") +
                       " hidden scores too; mask with -inf or the lowest f32");
  }

  AttentionOp op;
  const Rules &rules;
  OpBuilder builder;
  Build b;
};

struct FuseCompositesPass : impl::FuseCompositesPassBase<FuseCompositesPass> {
  using FuseCompositesPassBase::FuseCompositesPassBase;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      SmallVector<Operation *> owners;
      function.walk([&](Operation *op) {
        if (op->hasTrait<Composite>() && op->getNumRegions() != 0)
          owners.push_back(op);
        else if (auto softcap = dyn_cast<SoftcapOp>(op); softcap && rules.wantsRemarks())
          explainLoneSoftcap(softcap, rules);
      });
      for (Operation *op : owners) {
        bool isAttention = isa<AttentionOp, AttentionGradOp>(op);
        if (!fuseSoftcaps(op, isAttention ? rule::FuseSoftcap : rule::FuseLossSoftcap, rules))
          continue;
        if (auto attention = dyn_cast<AttentionOp>(op))
          AttentionFuser(attention, rules).run();
        simplify(op->getRegion(0).front());
      }
      if (!owners.empty())
        for (Block &block : function.getBody())
          eraseUnused(block);
    }
  }
};

} // namespace
} // namespace nc
