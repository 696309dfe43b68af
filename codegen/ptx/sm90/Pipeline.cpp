#include "codegen/ptx/sm90/Pipeline.h"

using llvm::ArrayRef;
using llvm::Value;

namespace nc::ptx::sm90 {

/// Of one thread of each warpgroup together.
constexpr int64_t AllRegisters = 504;
/// The swizzle repeats after eight rows, and works on the bits of the address.
constexpr int64_t TileAlignment = 8 * SwizzleBytes;

std::optional<TensorMap> mapOf(const Operand &operand, ArrayRef<int64_t> shape,
                               ArrayRef<size_t> axes, int64_t tileRows) {
  if (axes.size() > MaxTensorMapAxes)
    return std::nullopt;
  TensorMap map{.pointer = operand.memory.pointer,
                .offset = static_cast<uint64_t>(operand.memory.offset),
                .elementBytes = static_cast<uint32_t>(operand.elementBytes),
                .boxColumns = static_cast<uint32_t>(SwizzleBytes / operand.elementBytes),
                .boxRows = static_cast<uint32_t>(tileRows),
                .swizzled = true};
  for (size_t axis : axes) {
    if (shape[axis] > INT32_MAX / 2)
      return std::nullopt;
    if (!map.sizes.empty()) {
      int64_t stride = shape[axis] == 1 ? Chunk : operand.strides[axis];
      if (stride <= 0 || stride >= int64_t{1} << 40)
        return std::nullopt;
      map.strides.push_back(stride);
    }
    map.sizes.push_back(shape[axis]);
  }
  return map;
}

void loadBox(Phase &phase, size_t map, Int to, Int barrier, ArrayRef<Int> position) {
  Code::Values inputs{to, phase.tensorMap(map), barrier};
  llvm::append_range(inputs, position);
  phase.code.instruction("cp.async.bulk.tensor." + llvm::Twine(position.size()) +
                             "d.shared::cluster.global.mbarrier::complete_tx::bytes [$0], [$1, " +
                             GpuCode::operands(3, position.size()) + "], [$2];",
                         inputs);
}

void Tile::load(Phase &phase, size_t map, Int barrier, ArrayRef<Int> position) const {
  llvm::SmallVector<Int> corner(position);
  for (int64_t strip = 0; strip < columns / stripColumns(); ++strip) {
    corner[0] = position[0] + strip * stripColumns();
    loadBox(phase, map, base + strip * rows * SwizzleBytes, barrier, corner);
  }
}

void Barrier::arrive(GpuCode &code, Value *condition) const {
  code.instruction("@$1 mbarrier.arrive.shared::cta.b64 _, [$0];", {address, condition});
}

void Barrier::wait(GpuCode &code, Int phase) const {
  code.instruction("{ .reg .pred done; wait${:uid}:\n"
                   "\tmbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1;\n"
                   "\t@!done bra wait${:uid}; }",
                   {address, phase % 2});
}

Int makeBarriers(Phase &phase, ArrayRef<int64_t> arrivals) {
  Int first = phase.shared(8 * std::ssize(arrivals));
  phase.code.when(phase.thread.equals(0), [&] {
    for (auto [index, count] : llvm::enumerate(arrivals))
      phase.code.instruction("mbarrier.init.shared::cta.b64 [$0], " + llvm::Twine(count) + ";",
                             {first + static_cast<int64_t>(8 * index)});
  });
  return first;
}

Ring::Ring(Phase &phase, int64_t stages, int64_t stageBytes, int64_t readers)
    : phase(phase), stages(stages), stageBytes(roundUp(stageBytes, TileAlignment)) {
  memory = phase.shared(stages * this->stageBytes + TileAlignment - 128) + (TileAlignment - 1);
  memory = memory / TileAlignment * TileAlignment;
  Shape arrivals(stages, 1);
  arrivals.append(stages, readers * GroupThreads / WarpSize);
  barriers = makeBarriers(phase, arrivals);
}

int64_t Ring::bytesFor(int64_t stages, int64_t stageBytes) {
  return stages * roundUp(stageBytes, TileAlignment) + TileAlignment - 128 +
         roundUp(2 * 8 * stages, 128);
}

Int Ring::acquire(Int position, int64_t bytes) const {
  empty(position).wait(phase.code, position / stages - 1);
  phase.code.instruction("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], " +
                             llvm::Twine(bytes) + ";",
                         {full(position).address});
  return full(position).address;
}

void Ring::wait(Int position) const { full(position).wait(phase.code, position / stages); }

void Ring::release(Int position, Value *condition) const {
  empty(position).arrive(phase.code, phase.code.both(phase.lane.equals(0), condition));
}

void addPhase(KernelBuilder &builder, int64_t blocks, ArrayRef<TensorMap> maps,
              llvm::function_ref<void(Phase &)> body) {
  builder.phase(
      blocks, (Consumers + 1) * GroupThreads,
      [&](Phase &phase) {
        // Without a bound on the registers at the start, ptxas ignores `setmaxnreg`.
        phase.code.GetInsertBlock()->getParent()->addFnAttr("nvvm.minctasm", "1");
        body(phase);
      },
      maps);
}

void specialize(Phase &phase, int64_t producerRegisters, llvm::function_ref<void()> produce,
                llvm::function_ref<void(Int)> consume) {
  GpuCode &code = phase.code;
  // The copy engine must see the new barriers, and so must the other threads.
  code.instruction("fence.proxy.async.shared::cta;");
  code.syncBlock();
  // Read from one lane, so that ptxas knows it is the same in all and keeps descriptors uniform.
  Int group(code, code.instruction("shfl.sync.idx.b32 $0, $1, 0, 31, -1;",
                                   {phase.thread / GroupThreads}, code.getInt32Ty())[0]);
  code.when(group.equals(Consumers), [&] {
    code.instruction("setmaxnreg.dec.sync.aligned.u32 " + llvm::Twine(producerRegisters) + ";");
    code.when(phase.thread.equals(Consumers * GroupThreads), [&] {
      // The host wrote the maps, and the copy engine may hold older ones from the same addresses.
      for (size_t map = 0; map < phase.tensorMaps; ++map)
        code.instruction("fence.proxy.tensormap::generic.acquire.sys [$0], " +
                             llvm::Twine(TensorMapBytes) + ";",
                         {phase.tensorMap(map)});
      produce();
    });
    code.instruction("exit;");
  });
  phase.lastingThreads = Consumers * GroupThreads;
  code.instruction("setmaxnreg.inc.sync.aligned.u32 " +
                   llvm::Twine((AllRegisters - producerRegisters) / Consumers) + ";");
  consume(group);
}

} // namespace nc::ptx::sm90
