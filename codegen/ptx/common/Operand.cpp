#include "codegen/ptx/common/Operand.h"

#include "codegen/ptx/common/Team.h"
#include "dialect/ir/Narrow.h"

using llvm::ArrayRef;
using llvm::Value;

namespace nc::ptx {

/// The argument under the views of `value`, if each axis steps through it evenly.
static std::optional<Operand> findStrides(const KernelBuilder &builder, mlir::Value value,
                                          ArrayRef<int64_t> shape) {
  // Probes build no code, but `Code` wants a function.
  llvm::Module scratch("", builder.context);
  auto *type = llvm::FunctionType::get(llvm::Type::getVoidTy(scratch.getContext()), false);
  Code code(llvm::Function::Create(type, llvm::Function::ExternalLinkage, "", scratch), 1);
  llvm::SmallVector<Index> probes;
  Index index;
  for (int64_t size : shape)
    index = index * size + probes.emplace_back(code.probe(size));

  Emitter views(code, Emitter::Bindings());
  std::tie(value, index) = views.resolve(value, index);
  if (mlir::Value stored = widenedBy(value))
    std::tie(value, index) = views.resolve(stored, index);
  auto argument = llvm::dyn_cast<mlir::BlockArgument>(value);
  if (!argument)
    return std::nullopt;

  int64_t bytes = bytesOf(argument) / sizeOf(argument);
  Operand operand{{argument.getArgNumber(), index.constant * bytes}, Shape(shape.size(), 0), bytes};
  if (const Fp8Format *format = fp8FormatOf(argument))
    operand.format = format->name;
  for (Index::Term term : index.terms) {
    auto *probe = llvm::find_if(probes, [&](const Index &own) {
      return !own.terms.empty() && own.terms[0].atom == term.atom;
    });
    if (probe == probes.end())
      return std::nullopt;
    operand.strides[probe - probes.begin()] = term.factor * bytes;
  }
  return operand;
}

/// The axes in the order of memory, so that the contiguous one is the last.
static llvm::SmallVector<size_t> axesOf(const Operand &operand) {
  auto axes = llvm::to_vector(llvm::seq(operand.strides.size()));
  if (operand.flipped)
    std::swap(axes.end()[-1], axes.end()[-2]);
  return axes;
}

void Operand::stage(KernelBuilder &builder, mlir::Value value, ArrayRef<int64_t> shape,
                    Precision reads) {
  if (stagedBytes == 0)
    return;
  memory = builder.allocate(stagedBytes);
  llvm::SmallVector<size_t> axes = axesOf(*this);
  constexpr int64_t Threads = 256;
  size_t inner = axes.back();
  int64_t lanes = flipped ? (shape[inner] % 4 == 0 ? 4 : 1) : Spread(value, shape[inner]).lanes;
  int64_t units = product(shape) / lanes;
  builder.phase(ceilDiv(units, Threads), Threads, [&](Phase &phase) {
    GpuCode &code = phase.code;
    phase.forGroups(units, 1, [&](const Index &unit) {
      Index rest = unit * lanes + (lanes > 1 ? code.lane(lanes) : 0);
      Index source;
      Index target;
      for (size_t axis : llvm::reverse(axes)) {
        Index position;
        std::tie(rest, position) = code.divide(rest, shape[axis]);
        source = source + position * product(shape.drop_front(axis + 1));
        target = target + position * (strides[axis] / elementBytes);
      }
      Value *element = phase.elements().get(value, source);
      if (reads == Precision::BF16)
        element = Maths(code).roundToBf16(element);
      if (elementBytes == 2)
        element = code.CreateTrunc(code.CreateLShr(element, 16),
                                   element->getType()->getWithNewBitWidth(16));
      code.store(element, phase.pointer(memory), target);
    });
  });
}

Operand Operand::find(const KernelBuilder &builder, mlir::Value value, ArrayRef<int64_t> shape,
                      Precision reads, Order order) {
  Operand staged{.strides = Shape(shape.size(), 0),
                 .elementBytes = usesTensorCores(builder.target, reads) ? 2 : 4};
  if (std::optional<Operand> found = findStrides(builder, value, shape)) {
    size_t last = shape.size() - 1;
    found->flipped = staged.flipped = order == Order::Either &&
                                      found->strides[last] != found->elementBytes &&
                                      found->strides[last - 1] == found->elementBytes;
    llvm::SmallVector<size_t> axes = axesOf(*found);
    bool aligned = builder.alignmentOf(found->memory) % Chunk == 0 &&
                   llvm::all_of(llvm::drop_end(axes),
                                [&](size_t axis) { return found->strides[axis] % Chunk == 0; });
    bool contiguous = shape[axes.back()] == 1 || found->strides[axes.back()] == found->elementBytes;
    bool rounded = reads == Precision::F32 || found->elementBytes == 2;
    if (aligned && contiguous && rounded && found->elementBytes == staged.elementBytes)
      return *found;
  }
  int64_t bytes = staged.elementBytes;
  llvm::SmallVector<size_t> axes = axesOf(staged);
  for (size_t axis : llvm::reverse(axes)) {
    staged.strides[axis] = bytes;
    bytes = roundUp(bytes * shape[axis], Chunk);
  }
  staged.stagedBytes = bytes;
  return staged;
}

std::optional<Operand> Operand::findFp8(const KernelBuilder &builder, mlir::Value value,
                                        ArrayRef<int64_t> shape, bool flipped) {
  std::optional<Operand> found = findStrides(builder, value, shape);
  if (!found || found->elementBytes != 1 || builder.alignmentOf(found->memory) % Chunk != 0)
    return std::nullopt;
  found->flipped = flipped;
  for (auto [axis, stride] : llvm::enumerate(found->strides))
    if (axis + (flipped ? 2 : 1) == shape.size() ? stride != 1 : stride % Chunk != 0)
      return std::nullopt;
  return found;
}

Value *Operand::at(Phase &phase, ArrayRef<Index> position) const {
  Index offset;
  for (auto [along, stride] : llvm::zip_equal(position, strides))
    offset = offset + along * stride;
  return phase.code.CreatePtrAdd(phase.pointer(memory), phase.code.valueOf(offset));
}

} // namespace nc::ptx
