// How a Hopper block gets its operands. One thread, the producer, asks the copy engine (TMA) for
// tiles; two warpgroups of 128 threads, the consumers, multiply them. Barriers in shared memory say
// when a stage of a ring is full, and when it is free again.
#pragma once

#include "codegen/ptx/common/Operand.h"

namespace nc::ptx::sm90 {

constexpr int64_t GroupThreads = 4 * WarpSize;
constexpr int64_t Consumers = 2;
/// The bytes of a tile's row that the copy engine swizzles together, and the rows of one `wgmma`.
constexpr int64_t SwizzleBytes = 128;
constexpr int64_t GroupRows = 64;
/// A consumer frees a stage only once it has the next, so a ring that streams needs two.
constexpr int64_t LeastStages = 2, MostStages = 16;

constexpr llvm::StringLiteral UnreadableStrides = "the copy engine cannot follow its strides";

/// Describes an operand to the copy engine, from its contiguous axis outwards. Null if it cannot
/// read it.
std::optional<TensorMap> mapOf(const Operand &operand, llvm::ArrayRef<int64_t> shape,
                               llvm::ArrayRef<size_t> axes, int64_t tileRows);

/// A matrix in shared memory, as strips of `SwizzleBytes` that lie one after another.
struct Tile {
  int64_t stripColumns() const { return SwizzleBytes / elementBytes; }
  int64_t bytes() const { return rows * columns * elementBytes; }
  Tile at(Int address) const { return {rows, columns, elementBytes, address}; }

  /// Starts the copy of the tile whose corner is at `position`. Past the tensor's edges it is zero.
  void load(Phase &phase, size_t map, Int barrier, llvm::ArrayRef<Int> position) const;

  int64_t rows = 0, columns = 0, elementBytes = 2;
  Int base;
};

/// Starts a copy of one box of a tensor map.
void loadBox(Phase &phase, size_t map, Int to, Int barrier, llvm::ArrayRef<Int> position);

/// An mbarrier, whose phases complete one after another.
struct Barrier {
  void arrive(GpuCode &code, llvm::Value *condition) const;
  /// Waits for the phase of this number. Phase -1 counts as complete.
  void wait(GpuCode &code, Int phase) const;

  Int address;
};

/// Stages that are filled and drained in order. A position counts all uses of the ring so far.
class Ring {
public:
  /// `readers` is the number of consumers that read each use.
  Ring(Phase &phase, int64_t stages, int64_t stageBytes, int64_t readers);
  /// What a ring takes of shared memory, with its barriers.
  static int64_t bytesFor(int64_t stages, int64_t stageBytes);

  Int stage(Int position) const { return memory + position % stages * stageBytes; }
  /// For the producer: waits for the stage, and returns the barrier that so many bytes will fill.
  Int acquire(Int position, int64_t bytes) const;
  void wait(Int position) const;
  /// For each warp of a consumer, once its products that read the stage are done.
  void release(Int position, llvm::Value *condition = nullptr) const;

private:
  Barrier full(Int position) const { return {barriers + position % stages * 8}; }
  Barrier empty(Int position) const { return {full(position).address + stages * 8}; }

  Phase &phase;
  int64_t stages, stageBytes;
  Int memory, barriers;
};

/// Makes `count` barriers side by side, at each of which so many threads arrive.
Int makeBarriers(Phase &phase, llvm::ArrayRef<int64_t> arrivals);

/// Adds a phase whose blocks each have a multiprocessor to themselves.
void addPhase(KernelBuilder &builder, int64_t blocks, llvm::ArrayRef<TensorMap> maps,
              llvm::function_ref<void(Phase &)> body);

/// Splits the block into its roles, once all barriers are made. The consumers get the registers
/// that the producer does not keep, and `consume` gets a consumer's number.
void specialize(Phase &phase, int64_t producerRegisters, llvm::function_ref<void()> produce,
                llvm::function_ref<void(Int)> consume);

} // namespace nc::ptx::sm90
