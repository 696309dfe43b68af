// The pass nc-derive-decode.
#include "dialect/Attributes.h"
#include "dialect/ir/Decompose.h"
#include "dialect/ir/Verify.h"
#include "passes/Marks.h"
#include "passes/decode/Entries.h"
#include "passes/decode/Options.h"
#include "passes/decode/Passes.h"
#include "passes/decode/Windows.h"
#include "passes/graph/Simplify.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_DERIVEDECODE
#include "passes/DecodePasses.h.inc"

Value addArgument(func::FuncOp entry, Type type, const Twine &name, StringRef role) {
  Builder builder(entry);
  NamedAttrList attributes;
  attributes.set(attr::Name, builder.getStringAttr(name));
  if (!role.empty())
    attributes.set(attr::Role, builder.getStringAttr(role));
  (void)entry.insertArgument(entry.getNumArguments(), type,
                             attributes.getDictionary(entry.getContext()), entry.getLoc());
  return entry.getArguments().back();
}

void setResults(func::FuncOp entry, const NamedValues &results, unsigned kept) {
  Builder builder(entry);
  Operation *end = entry.front().getTerminator();
  end->setOperands(llvm::to_vector(llvm::make_second_range(results)));
  entry.setFunctionType(builder.getFunctionType(entry.getArgumentTypes(), end->getOperandTypes()));
  SmallVector<DictionaryAttr> names;
  for (const auto &[name, value] : results)
    names.push_back(
        builder.getDictionaryAttr(builder.getNamedAttr(attr::Name, builder.getStringAttr(name))));
  entry.setAllResultAttrs(names);

  simplify(entry.front());
  llvm::BitVector unused(entry.getNumArguments());
  for (BlockArgument argument : entry.getArguments().drop_back(kept))
    unused[argument.getArgNumber()] = argument.use_empty();
  (void)entry.eraseArguments(unused);
}

namespace {

constexpr int64_t MostRows = 1 << 16;
/// A second, shorter entry takes what would leave most of `prefill` idle.
constexpr int64_t ShortPrefillRows = 64;

/// Keys are cached after their norm and RoPE. Arguments keep their names when others go.
void normalize(func::FuncOp forward) {
  for (AttentionOp op : llvm::to_vector(forward.getOps<AttentionOp>())) {
    MarkingBuilder builder(op, op.getTables().empty() ? "norm" : "rope");
    Build build(builder, op.getLoc());
    op->replaceAllUsesWith(peelNormAndRope(build, op));
    op.erase();
  }
  alignWindows(forward);
  eraseUnused(forward.front());
  for (unsigned index = 0; index < forward.getNumArguments(); ++index)
    forward.setArgAttr(index, attr::Name,
                       StringAttr::get(forward.getContext(), argumentName(forward, index)));
}

struct DeriveDecode : impl::DeriveDecodeBase<DeriveDecode> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto original = module.lookupSymbol<func::FuncOp>("forward");
    if (!original || original.isExternal())
      return fail("decoding needs an entry named forward");
    if (batchAxesOf(original).second > 1)
      return fail("decoding needs a forward of one row; run nc-resize-batch first");
    llvm::SmallSetVector<int64_t, 8> counts(rows.begin(), rows.end());
    if (counts.empty())
      counts.insert(1);
    auto isCount = [](int64_t count) { return count >= 1 && count <= MostRows; };
    if (!llvm::all_of(counts, isCount) || !isCount(prefillRows) || !isCount(sequences) ||
        width < 0 || (width > 1 && width % 4 != 0))
      return fail("counts of rows and sequences must be from 1 to " + Twine(MostRows) +
                  ", and the width 1 or a multiple of 4");

    OwningOpRef<func::FuncOp> forward = original.clone();
    normalize(*forward);
    Timeline timeline;
    if (failed(timeline.follow(*forward)))
      return;
    if (context < 0 || context > timeline.length)
      return fail("a context of " + Twine(context.getValue()) + " is beyond the model's " +
                  Twine(timeline.length) + " positions");
    StepSizes sizes{.context = context ? context.getValue() : timeline.length};
    auto readsBf16 = [](AttentionOp op) { return op.getReads() == Precision::BF16; };
    CacheFormat cache{.transposesKeys = transposeKeys,
                      .bf16 = bf16Cache &&
                              (int8 || llvm::all_of(forward->getOps<AttentionOp>(), readsBf16))};
    int64_t bytesPerToken =
        4 * timeline.keptPerToken + (cache.bf16 ? 2 : 4) * timeline.attendedPerToken;
    sizes.pages = countPages(sizes.context, bytesPerToken);

    for (auto function : llvm::to_vector(module.getOps<func::FuncOp>()))
      function.erase();
    auto add = [&](func::FuncOp entry, const Twine &name) {
      entry.setName(name.str());
      entry.setPublic();
      module.push_back(entry);
    };
    auto addStep = [&](const Twine &name, int64_t count, bool results) {
      func::FuncOp entry = forward->clone();
      rewriteAsStep(entry, {count, sizes.context, sizes.pages, results}, cache);
      add(entry, name);
    };
    if (func::FuncOp prepare = extractWeights(*forward, timeline, {width, bf16, int8, i16}))
      add(prepare, "prepare");
    if (bytesPerToken > 0)
      addStep("prefill", prefillRows, false);
    if (bytesPerToken > 0 && prefillRows > ShortPrefillRows)
      addStep("prefill_" + Twine(ShortPrefillRows), ShortPrefillRows, false);
    for (int64_t count : counts)
      addStep(count == 1 ? "decode" : "decode_" + std::to_string(count), count, true);
  }

  int64_t countPages(int64_t tokens, int64_t bytesPerToken) const {
    int64_t each = ceilDiv(tokens, CachePageTokens);
    // A slot's number is an i32.
    int64_t most = INT32_MAX / CachePageTokens;
    if (cacheBytes > 0 && bytesPerToken > 0)
      most = std::min(most, cacheBytes / (bytesPerToken * CachePageTokens));
    return std::max(each, std::min(each * sequences, most));
  }

  void fail(const Twine &message) {
    emitError(getOperation().getLoc(), message);
    signalPassFailure();
  }
};

} // namespace
} // namespace nc
