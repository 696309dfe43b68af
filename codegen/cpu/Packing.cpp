#include "codegen/cpu/Packing.h"

#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Narrow.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IntrinsicsX86.h"

using llvm::Value;

namespace nc::cpu {

int64_t paddedStride(int64_t units) { return roundUp(units, 16) | 16; }

Value *narrowToBf16(Code &code, const Target &target, Value *x) {
  llvm::Type *halves = x->getType()->getWithNewType(code.getInt16Ty());
  if (!target.has("avx512bf16") || !x->getType()->isVectorTy())
    return code.CreateTrunc(code.CreateLShr(Maths(code).roundToBf16(x), 16), halves);
  return code.CreateBitCast(
      code.CreateIntrinsic(llvm::Intrinsic::x86_avx512bf16_cvtneps2bf16_512, {x}), halves);
}

Value *pairBf16(Code &code, const Target &target, Value *low, Value *high) {
  if (!target.has("avx512bf16")) {
    low = code.CreateLShr(Maths(code).roundToBf16(low), 16);
    return code.CreateOr(low, Maths(code).roundToBf16(high));
  }
  Value *both = code.CreateBitCast(
      code.CreateIntrinsic(llvm::Intrinsic::x86_avx512bf16_cvtne2ps2bf16_512, {high, low}),
      llvm::FixedVectorType::get(code.getInt16Ty(), 2 * code.lanes));
  return code.CreateBitCast(
      code.CreateShuffleVector(both, llvm::createInterleaveMask(code.lanes, 2)),
      code.vectorOf(code.getInt32Ty()));
}

Operand::Operand(Phase &phase, const Target &target, mlir::Value value, MatmulSide side,
                 int64_t lines, int64_t depth, const Index &batch, Precision reads)
    : perUnit(readsPairs(target, reads) ? 2 : 1), phase(phase), code(phase.code), target(target),
      value(value), side(side), lineCount(lines), depth(depth), batch(batch),
      rounds(reads == Precision::BF16) {
  Index line = code.probe(lines);
  Index k = code.probe(depth);
  auto [source, index] = phase.elements().resolve(value, indexOf(line, k));
  mlir::Value narrow = widenedBy(source);
  isRounded = perUnit == 2 && narrow && typeOf(narrow).getElementType().isBF16();
  if (isRounded)
    source = narrow;
  while (mlir::Value earlier = mainOperandOf(source.getDefiningOp())) {
    computed = true;
    std::tie(source, index) = phase.elements().resolve(earlier, index);
  }
  InMemory found{nullptr, 0, 0};
  Index start = index.constant;
  bool linear = true;
  for (Index::Term term : index.terms) {
    if (!line.terms.empty() && term.atom == line.terms[0].atom)
      found.lineStride = term.factor;
    else if (!k.terms.empty() && term.atom == k.terms[0].atom)
      found.depthStride = term.factor;
    else if (term.atom->kind == Atom::Probe)
      linear = false;
    else
      start.terms.push_back(term);
  }
  alongDepth = found.depthStride == 1 || (found.lineStride != 1 && side == MatmulSide::Lhs);
  if (!linear || !phase.arguments.contains(source))
    return;
  if (typeOf(source).getElementType().isF32() && !isRounded) {
    found.base = code.advance(phase.arguments[source].base, start);
    memory = found;
  } else if (int64_t &stride = alongDepth ? found.lineStride : found.depthStride;
             isRounded && !computed && stride % 2 == 0 &&
             (alongDepth ? found.depthStride : found.lineStride) == 1) {
    found.base =
        code.CreateGEP(code.getInt16Ty(), phase.arguments[source].base, code.valueOf(start));
    stride /= 2;
    memory = found;
  }
}

bool Operand::isReadable() const {
  if (!memory || computed)
    return false;
  return isRounded ? side == MatmulSide::Lhs && alongDepth && depth % 2 == 0 : !rounds;
}

Value *Operand::addressOf(Value *line, Value *k) {
  if (Value *&along = alongDepth ? k : line; isRounded)
    along = code.CreateLShr(along, 1);
  return code.advance(memory->base, code.CreateAdd(code.times(line, memory->lineStride),
                                                   code.times(k, memory->depthStride)));
}

Value *Operand::roundedAt(Emitter &elements, const Index &line, const Index &k) {
  auto [wide, index] = elements.resolve(value, indexOf(line, k));
  return elements.get(widenedBy(wide), index);
}

std::pair<OperandLayout, OperandLayout> layoutsOf(const Site &site, MatmulOp op) {
  // Indices live in a function, so the views are followed in one that is thrown away.
  llvm::LLVMContext context;
  llvm::Module module("probe", context);
  Phase phase(module, "probe", site.kernel, site.target, batchesOf(op));
  Index batch = batchesOf(op) > 1 ? phase.task : Index();
  auto layoutOf = [&](mlir::Value value, MatmulSide side, int64_t lines) {
    Operand operand(phase, site.target, value, side, lines, shapeOf(op.getLhs()).back(), batch,
                    op.getReads());
    Operand::InMemory memory = operand.inMemory().value_or(Operand::InMemory());
    return OperandLayout{operand.isReadable(), operand.runsAlongDepth(), memory.lineStride,
                         memory.depthStride};
  };
  return {layoutOf(op.getLhs(), MatmulSide::Lhs, rowsPerBatch(op)),
          layoutOf(op.getRhs(), MatmulSide::Rhs, shapeOf(op).back())};
}

Index Operand::indexOf(const Index &line, const Index &k) const {
  if (side == MatmulSide::Lhs)
    return (batch * lineCount + line) * depth + k;
  return (batch * depth + k) * lineCount + line;
}

std::optional<Lines> Operand::linesAt(Value *line, int64_t lines, Value *k, int64_t length) {
  if (!memory || (memory->depthStride != 1 && memory->lineStride != 1))
    return std::nullopt;
  Value *first = addressOf(line, k);
  if (int64_t &run = alongDepth ? length : lines; isRounded)
    run = ceilDiv(run, 2);
  return alongDepth ? Lines{first, lines, length, memory->lineStride}
                    : Lines{first, length, lines, memory->depthStride};
}

Value *Operand::unitsOf(Value *k) { return perUnit == 1 ? k : code.CreateLShr(code.plus(k, 1), 1); }

void Operand::copyLines(Span lines, Span k, Value *to, int64_t stride) {
  Emitter elements = phase.elements();
  Value *origin = code.advance(
      to, code.CreateNeg(code.CreateAdd(code.times(lines.begin, stride), unitsOf(k.begin))));
  code.forRange(lines.begin, lines.end, lineCount, [&](const Index &line) {
    Value *row = code.advance(origin, line * stride);
    code.forVectors(k.begin, k.end, depth, [&](const Index &position) {
      if (isRounded)
        return code.store(roundedAt(elements, line, position), row, position);
      Value *element = elements.get(value, indexOf(line, position));
      if (perUnit == 2)
        element = narrowToBf16(code, target, element);
      else if (rounds)
        element = Maths(code).roundToBf16(element);
      code.store(element, row, position);
    });
    if (depth % perUnit != 0)
      code.when(code.CreateICmpEQ(k.end, code.number(depth)),
                [&] { code.store(code.getInt16(0), row, depth); });
  });
}

Value *Operand::unitAcross(Emitter &elements, const Index &line, const Index &unit) {
  auto read = [&](const Index &k) { return code.widen(elements.get(value, indexOf(line, k))); };
  if (perUnit == 1)
    return rounds ? Maths(code).roundToBf16(read(unit)) : read(unit);
  Value *low = read(unit * 2);
  Value *high = read(code.clamp(unit * 2 + 1, depth - 1));
  if (depth % 2 != 0)
    high = code.CreateSelect(code.CreateICmpSLT(code.valueOf(unit), code.number(depth / 2)), high,
                             Maths::like(high, 0));
  if (!isRounded)
    return pairBf16(code, target, low, high);
  llvm::Type *words = code.vectorOf(code.getInt32Ty());
  return code.CreateOr(code.CreateLShr(code.CreateBitCast(low, words), 16),
                       code.CreateBitCast(high, words));
}

void Operand::copyPanels(Span lines, Span k, int64_t maxDepth, Value *to, int64_t width,
                         int64_t panelStride) {
  int64_t lanes = code.lanes;
  auto columnOf = [&](Value *line) {
    Value *offset = code.CreateSub(line, lines.begin);
    Value *panel = code.CreateUDiv(offset, code.number(width));
    return code.advance(to, code.CreateAdd(code.times(panel, panelStride - width), offset));
  };
  Value *firstUnit = unitsOf(k.begin);
  if (!alongDepth) {
    Emitter elements = phase.elements();
    code.forRange(firstUnit, unitsOf(k.end), ceilDiv(depth, perUnit), [&](const Index &unit) {
      Value *row = code.times(code.CreateSub(code.valueOf(unit), firstUnit), width);
      code.forVectors(lines.begin, lines.end, lineCount, [&](const Index &line) {
        Index first = line;
        llvm::erase_if(first.terms, [](Index::Term term) { return term.atom->kind == Atom::Lane; });
        Value *units = unitAcross(elements, line, unit);
        // The tiles read whole vectors; what lies past the last line is zero.
        Value *zeros = llvm::Constant::getNullValue(units->getType());
        if (!line.varies())
          units = code.CreateInsertElement(zeros, code.CreateExtractElement(units, 0UL), 0UL);
        else if (line.mask())
          units = code.CreateSelect(line.mask(), units, zeros);
        code.store(units, code.advance(columnOf(code.valueOf(first)), row), code.lane(lanes));
      });
    });
    return;
  }
  // A vector's worth of lines is read in order, and then turned square by square.
  int64_t stride = paddedStride(ceilDiv(maxDepth, perUnit));
  Value *staged = phase.scratch(lanes * stride);
  Value *units = code.CreateSub(unitsOf(k.end), firstUnit);
  Value *whole = code.CreateAnd(units, code.number(-lanes));
  code.loop(lines.begin, lines.end, lanes, [&](Value *line) {
    Value *end = code.plus(line, lanes);
    if (lineCount % lanes != 0)
      code.when(code.CreateICmpSGT(end, lines.end), [&] { code.zero(staged, lanes * stride); });
    copyLines({line, code.least(end, lines.end)}, k, staged, stride);
    Value *column = columnOf(line);
    auto turn = [&](Value *unit, int64_t rows) {
      transposeSquare(code, target, code.advance(staged, unit), stride,
                      code.advance(column, code.times(unit, width)), width, rows);
    };
    code.loop(code.number(0), whole, lanes, [&](Value *unit) { turn(unit, lanes); });
    if (int64_t tail = ceilDiv(depth, perUnit) % lanes)
      code.when(code.CreateICmpNE(whole, units), [&] { turn(whole, tail); });
  });
}

void packPanel(Phase &phase, const Target &target, mlir::Value input, MatmulSide side,
               Precision reads, const Index &number, int64_t width, int64_t chunk, Value *packed) {
  Code &code = phase.code;
  int64_t depth = shapeOf(input)[side == MatmulSide::Rhs ? 0 : 1];
  int64_t columns = sizeOf(input) / depth;
  Operand matrix(phase, target, input, side, columns, depth, 0, reads);
  int64_t panelSize = ceilDiv(depth, matrix.perUnit) * width;
  Value *panel = code.advance(packed, number * panelSize);
  Value *begin = code.valueOf(number * width);
  Value *end = code.plus(begin, width);
  if (columns % width != 0)
    code.when(code.CreateICmpSGT(end, code.number(columns)), [&] { code.zero(panel, panelSize); });
  code.loop(code.number(0), code.number(depth), chunk, [&](Value *k) {
    matrix.copyPanels({begin, code.least(end, code.number(columns))},
                      {k, code.least(code.plus(k, chunk), code.number(depth))}, chunk,
                      code.advance(panel, code.times(k, width / matrix.perUnit)), width, panelSize);
  });
}

/// Copies the task's panel element by element, which suits any width.
static void packElements(Phase &phase, PackOp op) {
  Code &code = phase.code;
  llvm::ArrayRef<int64_t> matrix = shapeOf(op.getInput());
  int64_t groups = shapeOf(op)[1], width = shapeOf(op)[2], depth = shapeOf(op)[3];
  Emitter elements = phase.elements();
  code.forEach(groups * width * depth, [&](const Index &place) {
    auto [unit, half] = code.divide(place, depth);
    auto [group, column] = code.divide(unit, width);
    Index k = group * depth + half;
    Index n = phase.task * width + column;
    Value *element = elements.get(op.getInput(), code.clamp(k, matrix[0] - 1) * matrix[1] +
                                                     code.clamp(n, matrix[1] - 1));
    Value *inside = code.CreateAnd(code.CreateICmpSLT(code.valueOf(k), code.number(matrix[0])),
                                   code.CreateICmpSLT(code.valueOf(n), code.number(matrix[1])));
    element = code.CreateSelect(inside, element, Maths::like(element, 0));
    if (op.getReads() == Precision::BF16)
      element = Maths(code).roundToBf16(element);
    if (depth == 2)
      element = code.CreateTrunc(code.CreateLShr(element, 16), code.getInt16Ty());
    code.store(element, phase.outputs[0], phase.task * (groups * width * depth) + place);
  });
}

Generator schedulePack(const Site &site, PackOp op, Choices &choices) {
  int64_t panels = shapeOf(op)[0], width = shapeOf(op)[2], lanes = site.target.lanes;
  choices.kind("pack");
  if (width % lanes != 0) {
    choices.because(llvm::formatv("a panel {0} wide is no whole number of vectors of {1}, so it is "
                                  "copied by elements",
                                  width, lanes));
    return [=](KernelBuilder &builder) {
      builder.phase(panels, [&](Phase &phase) { packElements(phase, op); });
    };
  }
  int64_t depth = shapeOf(op.getInput())[0];
  int64_t chunk =
      choices.number("block_depth", blocksOf(std::max(depth, PackingDepth), 2 * lanes), [&] {
        return picked(choices, PackingDepth,
                      "each of {0} is a task, which copies {1} rows at a time",
                      counted(panels, "panel"), PackingDepth);
      });
  return [=](KernelBuilder &builder) mutable {
    // Decoding keeps pairs on any processor, since it is bound by the memory.
    Target target = builder.target;
    target.pairsBf16 = typeOf(op).getElementType().isBF16();
    builder.phase(panels, [&](Phase &phase) {
      packPanel(phase, target, op.getInput(), MatmulSide::Rhs, op.getReads(), phase.task, width,
                chunk, phase.outputs[0]);
    });
  };
}

} // namespace nc::cpu
