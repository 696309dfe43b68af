// What the Hopper schedules of attention and its gradient share.
#pragma once

#include "codegen/ptx/common/AttentionWalk.h"
#include "codegen/ptx/sm90/GroupProduct.h"
#include "codegen/ptx/sm90/Schedules.h"

namespace nc::ptx::sm90 {

/// The rows of one head that a block owns at a time; half for each consumer.
constexpr int64_t OwnRows = Consumers * GroupRows;

/// Tiles of a [batch, time, head, width] operand. A narrow head is filled up with zeros.
struct HeadTiles {
  HeadTiles(const Heads &heads, int64_t batches, int64_t count, int64_t rows)
      : tile{rows, roundUp(heads.width, 64)},
        map(mapOf(heads.operand, {batches, heads.length, count, heads.width}, {3, 1, 2, 0}, rows)) {
  }

  Tile tile;
  std::optional<TensorMap> map;
};

/// Deals the runs of `OwnRows` rows out to blocks that stay on their multiprocessors. Under a
/// causal mask the work of a run grows along the head, so a block may take a run and then its
/// mirror image.
class Runs {
public:
  /// States `mirror` and `blocks`, after `prefix`. With `lateFirst`, the runs at the end of a head
  /// have the most work.
  Runs(KernelBuilder &builder, const std::string &prefix, int64_t batches, int64_t heads,
       int64_t length, bool lateFirst);

  struct Run {
    Index batch, head;
    Int first;
  };

  Int countOf(Phase &phase) const {
    return (phase.code.integer(units + blocks - 1) - phase.code.narrow(phase.block)) / blocks *
           together;
  }

  Run at(Phase &phase, Int number) const {
    GpuCode &code = phase.code;
    Int unit = number / together * blocks + code.narrow(phase.block);
    Int head = unit / (inHead / together);
    Int run = unit % (inHead / together);
    run = code.pick((number % together).equals(lateFirst ? 0 : 1), code.integer(inHead - 1) - run,
                    run);
    return {code.indexOf(head / heads, batches), code.indexOf(head % heads, heads), run * OwnRows};
  }

  int64_t blocks;

private:
  int64_t heads, batches, inHead;
  bool lateFirst;
  int64_t together, units;
};

/// Lets the consumers start their products strictly in turn, so that one's softmax overlaps the
/// other's products. Both must take the same number of turns.
class PingPong {
public:
  /// Unless `enabled`, it builds no code.
  PingPong(GpuCode &code, Int consumer, bool enabled)
      : code(code), consumer(consumer), enabled(enabled) {
    if (enabled)
      code.when(consumer.equals(1), [&] { pass(); });
  }
  void take() const {
    if (enabled)
      code.instruction("bar.sync $0, 256;", {consumer + 1});
  }
  void pass() const {
    if (enabled)
      code.instruction("bar.arrive $0, 256;", {(consumer ^ 1) + 1});
  }
  /// Takes up the last pass, which would otherwise be left over.
  void end() const {
    if (enabled)
      code.when(consumer.equals(0), [&] { take(); });
  }

private:
  GpuCode &code;
  Int consumer;
  bool enabled;
};

} // namespace nc::ptx::sm90
