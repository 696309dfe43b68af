// A tensor's shape does not say what it is: the length of a row may well equal the model's width.
// So this finds the ops that make a tensor of pairs, and follows each as far as it keeps its size.
#include "driver/Cliffs.h"

#include "dialect/Attributes.h"
#include "dialect/ir/Verify.h"
#include "driver/Messages.h"
#include "passes/PassOptions.h"
#include "passes/graph/RuleNames.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

#include <deque>

using namespace mlir;

namespace nc {
namespace {

constexpr int64_t LargeBytes = 32 << 20;
/// A product of pairs is at least so many times wider than its operands.
constexpr int64_t Growth = 4;
constexpr int64_t LeastLength = 256;
/// A head may have up to so many more columns than there are tokens.
constexpr int64_t MostPadding = 256;

/// Where two kinds meet in one tensor, the later counts.
enum class Kind : uint8_t { Noise, Mask, ScoreGradients, Scores, Logits };

struct Cliff {
  Operation *source;
  Kind kind;
  /// The largest tensor that comes from it, and is stored.
  int64_t bytes = 0;
  bool isResult = false;
  /// What a rule said of an op on the way, and where.
  StringRef remark;
  std::optional<Location> culprit;
};

struct Facts {
  bool readsInput = false;
  Cliff *cliff = nullptr;
};

class Finder {
public:
  Finder(func::FuncOp entry, const SymbolTable &symbols,
         const DenseMap<Location, std::string> &remarks)
      : symbols(symbols), remarks(remarks) {
    for (BlockArgument argument : entry.getArguments()) {
      auto role = entry.getArgAttrOfType<StringAttr>(argument.getArgNumber(), attr::Role);
      facts[argument].readsInput = !role || role == "input";
    }
    follow(entry.front(), false);
    // Nobody asked for what nc-split-backward saves.
    for (auto [index, result] : llvm::enumerate(entry.front().getTerminator()->getOperands()))
      if (Cliff *cliff = facts[result].cliff)
        cliff->isResult |= !resultName(entry, index).starts_with("saved.");
  }

  /// The sizes of the tables that inputs are looked up in.
  llvm::SmallSetVector<int64_t, 2> vocabularies;
  std::deque<Cliff> cliffs;

private:
  void follow(Block &block, bool backward) {
    for (Operation &op : block.without_terminator()) {
      if (!isa<LaunchOp, LoopOp>(op)) {
        apply(&op, backward);
        continue;
      }
      auto launch = dyn_cast<LaunchOp>(op);
      Block &body = launch ? symbols.lookup<func::FuncOp>(launch.getKernel()).front()
                           : op.getRegion(0).front();
      for (auto [argument, operand] : llvm::zip(body.getArguments(), op.getOperands()))
        facts[argument] = Facts(facts.lookup(operand));
      follow(body, op.hasAttr(attr::Backward));
      for (auto [result, given] : llvm::zip(op.getResults(), body.back().getOperands()))
        if (Cliff *cliff = (facts[result] = Facts(facts.lookup(given))).cliff)
          cliff->bytes = std::max(cliff->bytes, bytesOf(result));
    }
  }

  void apply(Operation *op, bool backward) {
    Facts own;
    for (Value operand : op->getOperands()) {
      auto [readsInput, cliff] = facts.lookup(operand);
      own.readsInput |= readsInput;
      if (!cliff)
        continue;
      noteRemark(*cliff, op);
      if (op->getNumResults() == 1 && flopsOf(op) == 0 &&
          Growth * sizeOf(op->getResult(0)) > sizeOf(operand) &&
          (!own.cliff || own.cliff->kind < cliff->kind))
        own.cliff = cliff;
    }
    if (auto gather = dyn_cast<GatherOp>(op); gather && facts.lookup(gather.getIds()).readsInput)
      vocabularies.insert(shapeOf(gather.getTable()).front());
    if (std::optional<Kind> kind = own.cliff ? std::nullopt : kindMadeBy(op, backward)) {
      own.cliff = &cliffs.emplace_back(op, *kind);
      noteRemark(*own.cliff, op);
    }
    for (Value result : op->getResults())
      facts[result] = own;
  }

  void noteRemark(Cliff &cliff, Operation *op) const {
    // Autodiff adds the place of nc.grad to what the rules saw.
    Location loc = op->getLoc();
    while (isa<CallSiteLoc>(loc) && !remarks.contains(loc))
      loc = cast<CallSiteLoc>(loc).getCallee();
    auto found = remarks.find(loc);
    if (found == remarks.end() || cliff.culprit)
      return;
    cliff.remark = found->second;
    cliff.culprit = op->getLoc();
  }

  /// Whether `x` is plainly the same all along an axis.
  static bool repeatsAlong(Value x, int64_t axis) {
    if (auto iota = x.getDefiningOp<IotaOp>())
      return iota.getAxis() != axis;
    auto broadcast = x.getDefiningOp<BroadcastOp>();
    return broadcast && broadcast.getStridedView().strides[axis] == 0;
  }

  std::optional<Kind> kindMadeBy(Operation *op, bool backward) const {
    if (isa<RandomOp>(op) && rankOf(op->getResult(0)) >= 2)
      return Kind::Noise;
    if (!(isPointwise(op) || isa<MatmulOp>(op)) || rankOf(op->getResult(0)) < 2)
      return std::nullopt;
    ArrayRef<int64_t> shape = shapeOf(op->getResult(0));
    int64_t last = std::ssize(shape) - 1, rows = shape[last - 1], columns = shape[last];
    auto product = dyn_cast<MatmulOp>(op);
    if (!product) {
      auto variesOnlyAlong = [&](int64_t axis, int64_t other) {
        return llvm::any_of(op->getOperands(), [&](Value x) {
          return repeatsAlong(x, other) && !repeatsAlong(x, axis);
        });
      };
      bool pairs = rows == columns && rows >= LeastLength && variesOnlyAlong(last, last - 1) &&
                   variesOnlyAlong(last - 1, last);
      return pairs ? std::optional(Kind::Mask) : std::nullopt;
    }
    auto origin = op->getAttrOfType<StringAttr>(attr::Origin);
    bool isBatched = rankOf(product.getRhs()) > 2;
    if ((origin && origin == "loss") || (backward && !isBatched) ||
        !facts.lookup(product.getLhs()).readsInput)
      return std::nullopt;
    int64_t least = std::max(LeastLength, Growth * shapeOf(product.getLhs()).back());
    if (facts.lookup(product.getRhs()).readsInput && std::min(rows, columns) >= least)
      return backward ? Kind::ScoreGradients : Kind::Scores;
    return backward ? std::nullopt : std::optional(Kind::Logits);
  }

  const SymbolTable &symbols;
  const DenseMap<Location, std::string> &remarks;
  DenseMap<Value, Facts> facts;
};

} // namespace

/// Any product with a weight might give logits, and any noise be for them. These are.
static bool spansVocabulary(const Cliff &cliff, const Finder &finder) {
  int64_t columns = shapeOf(cliff.source->getResult(0)).back();
  int64_t width = cliff.kind == Kind::Logits ? shapeOf(cliff.source->getOperand(0)).back() : 1;
  auto isHeadOf = [&](int64_t tokens) { return std::abs(columns - tokens) < MostPadding; };
  // The hidden rows meet a loss that was raised too, but no product widens them.
  bool meetsLoss = cliff.remark.starts_with(rule::RaiseLoss) &&
                   (cliff.remark.contains(" declined: ") || columns > width);
  return meetsLoss || (columns > std::max<int64_t>(1024, Growth * width) &&
                       llvm::any_of(finder.vocabularies, isHeadOf));
}

static std::string reasonFor(const Cliff &cliff) {
  if (cliff.remark.contains(" declined: "))
    return cliff.remark.str();
  if (cliff.kind == Kind::Mask)
    return "no kernel can compute it as it reads it";
  if (cliff.kind == Kind::Noise)
    return "random numbers are drawn for all tokens at once";
  if (cliff.kind == Kind::Logits)
    return "raise-loss found no function of one token's logits that uses them up";
  return cliff.remark.starts_with(rule::RaiseAttention)
             ? "the target has no kernel for this form of attention"
             : "raise-attention found no softmax between two matmuls";
}

Cliffs::Cliffs(MLIRContext &context, bool showsRemarks)
    : handler(&context, [this, showsRemarks, rules = builtinRuleNames()](Diagnostic &diagnostic) {
        if (diagnostic.getSeverity() != DiagnosticSeverity::Remark)
          return failure();
        std::string text = diagnostic.str();
        StringRef name = StringRef(text).take_until([](char c) { return c == ':' || c == ' '; });
        bool isBuiltIn = llvm::is_contained(rules, name);
        if (name == rule::RaiseAttention || name == rule::RaiseLoss)
          if (std::string &kept = remarks[diagnostic.getLocation()];
              !StringRef(kept).contains(" declined: "))
            kept = std::move(text);
        return success(isBuiltIn && !showsRemarks);
      }) {}

void Cliffs::warn(ModuleOp module) const {
  SymbolTable symbols(module);
  llvm::StringSet<> lines;
  for (auto entry : module.getOps<func::FuncOp>()) {
    if (!entry.isPublic())
      continue;
    Finder finder(entry, symbols, remarks);
    bool hasScores = false;
    for (const Cliff &cliff : finder.cliffs) {
      bool isOfLoss = cliff.kind == Kind::Logits || cliff.kind == Kind::Noise;
      if (cliff.bytes < LargeBytes || cliff.isResult ||
          (cliff.kind == Kind::ScoreGradients && hasScores) ||
          (isOfLoss && !spansVocabulary(cliff, finder)))
        continue;
      hasScores |= cliff.kind == Kind::Scores;
      Location where = cliff.culprit.value_or(cliff.source->getLoc());
      SourceLines source(where);
      auto &known = source.text.empty() ? source.traced : source.text;
      if (lines.insert(known.empty() ? "" : fileAndLine(known.front())).second)
        emitWarning(where) << llvm::formatv(
                                  "a tensor of {0} stays in memory, {1} bytes ({2} MiB): {3}",
                                  isOfLoss ? "tokens x vocabulary" : "length x length", cliff.bytes,
                                  cliff.bytes >> 20, reasonFor(cliff))
                                  .str();
    }
  }
}

} // namespace nc
