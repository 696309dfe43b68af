// Decides on which ranks each op of an entry runs, and in what form each value is held. The result
// is the same for every rank.
#pragma once

#include "dialect/ir/Collectives.h"
#include "passes/Rules.h"
#include "passes/batch/Axes.h"

namespace nc::shard {

constexpr llvm::StringLiteral BatchRule = "nc-shard";
constexpr llvm::StringLiteral OptimizerRule = "shard-optimizer";
constexpr int NoHome = -1;

/// Where an op runs.
struct Site {
  enum Kind : uint8_t {
    /// On every rank, on whole tensors.
    Everywhere,
    /// On each rank's rows of the batch.
    Batch,
    /// On each rank's summands, which is sound as the op is linear in them.
    Linear,
    /// Where the sum of one gradient lands: on its owner, or on each rank's rows of it.
    Home
  };
  Kind kind = Everywhere;
  int home = NoHome;
  /// Empty for an op that is not cut.
  AxisMap cut;
};

/// What a rank has of a value once it is computed.
struct Held {
  enum Kind : uint8_t { Whole, BatchRows, Summand, Part };
  Kind kind = Whole;
  /// Of a part; or for a summand that is a gradient, where its sum goes.
  int home = NoHome;
  int64_t axis = NoAxis;
};

/// What one use needs of a value.
enum class Form : uint8_t { AsHeld, Whole, Summand, Scattered };

class Placement {
public:
  /// Fails, with a remark, for an entry whose batch cannot be divided.
  static std::optional<Placement> of(mlir::func::FuncOp entry, int64_t ranks, const Rules &rules);

  const Site &siteOf(mlir::Operation *op) const { return sites.at(op); }
  Held heldOf(mlir::Value value) const { return held.lookup(value); }
  Form formOf(mlir::OpOperand &use) const;
  std::optional<Exchange> exchangeFor(mlir::OpOperand &use) const;
  /// Whether rows of the batch depend on it, as they do on the count of targets.
  bool isEarly(mlir::Value value) const { return early.contains(value.getDefiningOp()); }

  Layout layoutOf(int home) const { return home == NoHome ? batch : homes[home].layout; }
  /// Nothing for a port that stays whole.
  std::optional<Layout> layoutOfArgument(mlir::Value argument) const;
  std::optional<Layout> layoutOfResult(unsigned index) const;

private:
  struct Home {
    mlir::Value gradient;
    Layout layout{0};
    llvm::SmallVector<mlir::Operation *> ops;
  };

  Placement(mlir::func::FuncOp entry, int64_t ranks, const Rules &rules);

  mlir::LogicalResult decline(mlir::Operation *op, const llvm::Twine &why) const;
  mlir::LogicalResult followBatch();
  mlir::LogicalResult checkPorts() const;
  void findEarlyOps();
  void place(mlir::Operation *op);
  bool isLinearInSums(mlir::Operation *op) const;
  bool addsAcrossHomes(mlir::Operation *op) const;
  void settle(mlir::Value value);
  int homeFor(mlir::Operation *op) const;
  bool cutByRows(int home);
  void chooseOwners();
  void adopt(mlir::Operation *op);
  std::optional<std::pair<int, int64_t>> soleDemand(mlir::Value value) const;
  void shardState();

  mlir::func::FuncOp entry;
  mlir::Block *block;
  int64_t ranks;
  const Rules *rules;
  llvm::SmallVector<std::optional<unsigned>> replaced;
  Layout batch;
  llvm::DenseMap<mlir::Operation *, Site> sites;
  llvm::DenseMap<mlir::Value, Held> held;
  llvm::DenseSet<mlir::Operation *> early;
  /// Summands that come from the homes, such as the squares in a global norm.
  llvm::DenseSet<mlir::Value> acrossHomes;
  llvm::DenseSet<mlir::Value> fromBackward;
  std::vector<Home> homes;
};

} // namespace nc::shard
