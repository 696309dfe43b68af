// Merges all matmuls that multiply one tensor by a weight, however many they are.
//
//   ncc nano --load-pass-plugin build/libMergeMatmuls.so
//   ncc-opt model.mlir --load-pass-plugin build/libMergeMatmuls.so --merge-matmuls
#include "dialect/ir/Build.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace {

void merge(ArrayRef<nc::MatmulOp> group) {
  nc::MatmulOp first = group.front();
  OpBuilder builder(first);
  nc::Build build(builder, first.getLoc());
  auto weights = llvm::map_to_vector(group, [](nc::MatmulOp op) -> Value { return op.getRhs(); });
  Value all = build.matmul(first.getLhs(), build.concat(weights, 1), first.getReads());

  int64_t start = 0;
  for (nc::MatmulOp op : group) {
    int64_t columns = nc::shapeOf(op).back();
    op.replaceAllUsesWith(build.slice(all, nc::rankOf(all) - 1, start, columns));
    start += columns;
  }
  for (nc::MatmulOp op : group)
    op.erase();
}

struct MergeMatmuls : PassWrapper<MergeMatmuls, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(MergeMatmuls)

  MergeMatmuls() = default;
  MergeMatmuls(const MergeMatmuls &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "merge-matmuls"; }
  StringRef getDescription() const override { return "Merge the matmuls that share an input"; }

  void runOnOperation() override {
    // A weight is an argument of the function, so it is at hand where the first matmul stands.
    llvm::MapVector<std::pair<Value, nc::Precision>, SmallVector<nc::MatmulOp>> groups;
    for (auto op : getOperation().getOps<nc::MatmulOp>())
      if (isa<BlockArgument>(op.getRhs()) && nc::rankOf(op.getRhs()) == 2)
        groups[{op.getLhs(), op.getReads()}].push_back(op);
    for (const auto &[input, group] : groups)
      if (group.size() >= fewest)
        merge(group);
  }

  Option<unsigned> fewest{*this, "fewest", llvm::cl::desc("Leave smaller groups alone"),
                          llvm::cl::init(2)};
};

} // namespace

// ncc runs the pass that has the plugin's name.
extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "merge-matmuls", "1", [] { PassRegistration<MergeMatmuls>(); }};
}
