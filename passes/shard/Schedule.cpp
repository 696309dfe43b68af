#include "passes/shard/Schedule.h"

using namespace mlir;

namespace nc::shard {
namespace {

/// A smaller bucket is mostly latency; a larger one leaves too much to travel after the last op.
constexpr int64_t FewestBytes = 256 << 10;
constexpr int64_t MostBytes = 64 << 20;
constexpr int64_t BucketsInRound = 8;

using Item = std::pair<Value, Exchange>;

class Scheduler {
public:
  Scheduler(Block &block, const Placement &placement) : block(block), placement(placement) {}

  Schedule run(int64_t bucketBytes) {
    for (auto &[key, items] : findRounds()) {
      findStages();
      addBuckets(items.takeVector(), bucketBytes);
    }
    findStages();
    sinkIndependentOps();
    result.stages.resize(result.buckets.size() + 1);
    for (Operation &op : block.without_terminator())
      result.stages[stages[&op]].push_back(&op);
    return std::move(result);
  }

private:
  /// A round holds what lies equally many exchanges deep. Those that rows depend on come first: a
  /// rank that loops over its rows needs them before the loop, and has the others only after it.
  std::map<std::pair<bool, int64_t>, llvm::SetVector<Item>> findRounds() {
    std::map<std::pair<bool, int64_t>, llvm::SetVector<Item>> rounds;
    llvm::DenseMap<Operation *, int64_t> depths;
    for (auto [position, op] : llvm::enumerate(block)) {
      bool linear = &op != block.getTerminator() && placement.siteOf(&op).kind == Site::Linear;
      int64_t depth = 0;
      size_t complete = linear ? 0 : position;
      for (OpOperand &use : op.getOpOperands()) {
        Operation *source = use.get().getDefiningOp();
        std::optional<Exchange> kind = placement.exchangeFor(use);
        if (kind)
          rounds[{!placement.isEarly(use.get()), depths.lookup(source)}].insert({use.get(), *kind});
        depth = std::max(depth, depths.lookup(source) + kind.has_value());
        complete = std::max(complete, ready.lookup(source));
      }
      depths[&op] = depth;
      ready[&op] = complete;
    }
    return rounds;
  }

  /// From the buckets so far.
  void findStages() {
    for (Operation &op : block.without_terminator()) {
      size_t stage = 0;
      for (OpOperand &use : op.getOpOperands()) {
        stage = std::max(stage, stages.lookup(use.get().getDefiningOp()));
        if (std::optional<Exchange> kind = placement.exchangeFor(use))
          stage = std::max(stage, stageAfter.lookup({use.get(), *kind}));
      }
      stages[&op] = stage;
    }
  }

  void addBuckets(SmallVector<Item, 0> items, int64_t bucketBytes) {
    auto timeOf = [&](Value value) {
      return std::pair(stages.lookup(value.getDefiningOp()), ready.lookup(value.getDefiningOp()));
    };
    // Ties must fall alike on every rank.
    auto inOrder = [&](auto &list, auto valueOf) {
      std::multimap<std::pair<size_t, size_t>, std::ranges::range_value_t<decltype(list)>> sorted;
      for (auto &each : list)
        sorted.emplace(timeOf(valueOf(each)), each);
      return sorted;
    };
    if (bucketBytes == 0) {
      for (Item item : items)
        bucketBytes += bytesOf(item.first) / BucketsInRound;
      bucketBytes = std::clamp(bucketBytes, FewestBytes, MostBytes);
    }
    std::vector<Bucket> buckets;
    std::map<Exchange, std::pair<size_t, int64_t>> open;
    for (auto [time, item] : inOrder(items, [](Item item) { return item.first; })) {
      auto [value, kind] = item;
      auto &[index, room] = open[kind];
      if (room <= 0) {
        index = buckets.size();
        room = bucketBytes;
        buckets.push_back({kind});
      }
      buckets[index].values.push_back(value);
      room -= bytesOf(value);
    }
    for (auto &[time, bucket] : inOrder(buckets, [](Bucket &each) { return each.values.back(); })) {
      result.buckets.push_back(bucket);
      for (Value value : bucket.values)
        stageAfter[{value, bucket.kind}] = result.buckets.size();
    }
  }

  /// What the batch does not lead to waits until it is needed, so that it can fuse with its user.
  void sinkIndependentOps() {
    llvm::DenseSet<Operation *> dependent;
    for (Operation &op : block.without_terminator())
      if (placement.siteOf(&op).kind == Site::Batch ||
          llvm::any_of(op.getOperands(),
                       [&](Value value) { return dependent.contains(value.getDefiningOp()); }))
        dependent.insert(&op);
    for (Operation &op : llvm::reverse(block.without_terminator())) {
      if (dependent.contains(&op))
        continue;
      size_t stage = result.buckets.size();
      for (Operation *user : op.getUsers())
        stage = std::min(stage, stages.lookup_or(user, stage));
      stages[&op] = stage;
    }
  }

  Block &block;
  const Placement &placement;
  Schedule result;
  /// The position of the last op that does real work for this one.
  llvm::DenseMap<Operation *, size_t> ready;
  llvm::DenseMap<Operation *, size_t> stages;
  llvm::DenseMap<Item, size_t> stageAfter;
};

} // namespace

Schedule schedule(Block &block, const Placement &placement, int64_t bucketBytes) {
  return Scheduler(block, placement).run(bucketBytes);
}

} // namespace nc::shard
