#include "codegen/emit/Emitter.h"

#include "codegen/emit/Accumulator.h"
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Decoding.h"

#include <numeric>

using llvm::ArrayRef;
using llvm::dyn_cast;
using llvm::isa;
using mlir::Operation;

namespace nc {

using Inputs = ArrayRef<llvm::Value *>;

constexpr size_t FewSeams = 4;
constexpr int64_t FewParts = 4;
constexpr size_t MostCopiedValues = 1024;

llvm::Value *stepOfRow(Code &code, llvm::Value *largest) {
  return Maths(code).max(code.CreateFDiv(largest, Maths::like(largest, RowSteps)),
                         Maths::like(largest, LeastRowStep));
}

Emitter::Cut Emitter::cut(mlir::Value value, int64_t axis, const Index &index) {
  int64_t stride = product(shapeOf(value).drop_front(axis + 1));
  auto [upper, inner] = code.divide(index, stride);
  auto [outer, along] = code.divide(upper, shapeOf(value)[axis]);
  return {outer, along, inner, stride};
}

/// Rebuilds an index with one stride for each axis. Axes that stay together are not taken apart.
static Index restride(Code &code, Index index, ArrayRef<int64_t> shape, ArrayRef<int64_t> strides) {
  llvm::SmallVector<std::pair<int64_t, int64_t>> runs;
  for (auto [size, stride] : llvm::reverse(llvm::zip(shape, strides))) {
    if (size == 1)
      continue;
    if (!runs.empty() && runs.back().first * runs.back().second == stride)
      runs.back().first *= size;
    else
      runs.emplace_back(size, stride);
  }
  Index result;
  for (auto [position, run] : llvm::enumerate(runs)) {
    // The outermost position is in range even where the atoms' ranges cannot show it.
    auto [rest, own] =
        position + 1 == runs.size() ? std::pair(Index(), index) : code.divide(index, run.first);
    result = result + own * run.second;
    index = rest;
  }
  return result;
}

Index Emitter::viewed(Operation *op, const Index &index) {
  if (auto slice = dyn_cast<SliceOp>(op)) {
    Cut at = cut(slice, slice.getAxis(), index);
    return at.join(at.along + slice.getStart(), shapeOf(slice.getInput())[slice.getAxis()]);
  }
  if (isa<ReshapeOp>(op))
    return index;
  auto [strides, offset] = llvm::cast<ViewInterface>(op).getStridedView();
  return restride(code, index, shapeOf(op->getResult(0)), strides) + offset;
}

std::pair<mlir::Value, Index> Emitter::resolve(mlir::Value value, Index index) {
  while (isView(value.getDefiningOp())) {
    index = viewed(value.getDefiningOp(), index);
    value = value.getDefiningOp()->getOperand(0);
  }
  return {value, index};
}

Placed Emitter::find(mlir::Value viewedValue, const Index &viewedIndex) {
  if (std::optional<double> number = splatValue(viewedValue))
    return {maths.constant(viewedValue, *number), floor};
  auto [value, index] = resolve(viewedValue, viewedIndex);
  if (auto found = known[value].find(index); found != known[value].end())
    return found->second;
  Placed result;
  if (supplier) {
    result.scope = deeper(floor, code.scopeOf(index));
    Code::At at(code, result.scope);
    result.value = supplier(*this, value, index);
    if (result.value)
      return known[value][index] = result;
  }
  if (auto bound = bindings.find(value); bound != bindings.end()) {
    Index position = bound->second.place ? bound->second.place(index) : index;
    result.scope = deeper(floor, code.scopeOf(position));
    Code::At at(code, result.scope);
    result.value = code.load(maths.elementType(value), bound->second.base, position);
  } else {
    result = build(value.getDefiningOp(), index);
  }
  return known[value][index] = result;
}

Placed Emitter::combine(ArrayRef<Placed> inputs, llvm::function_ref<llvm::Value *(Inputs)> make) {
  Scope *scope = floor;
  Code::Values values;
  for (Placed input : inputs) {
    scope = deeper(scope, input.scope);
    values.push_back(input.value);
  }
  Code::At at(code, scope);
  return {make(values), scope};
}

Placed Emitter::select(Placed condition, Placed a, Placed b) {
  return combine({condition, a, b}, [&](Inputs in) {
    if (llvm::none_of(in, [](llvm::Value *input) { return input->getType()->isVectorTy(); }))
      return code.CreateSelect(in[0], in[1], in[2]);
    return code.CreateSelect(code.widen(in[0]), code.widen(in[1]), code.widen(in[2]));
  });
}

Placed Emitter::isBelow(const Index &index, int64_t limit) {
  return combine({place(index)}, [&](Inputs in) {
    return code.CreateICmpSLT(in[0], llvm::ConstantInt::getSigned(in[0]->getType(), limit));
  });
}

Index Emitter::clampedAtom(Placed integer, int64_t max, llvm::Value *mask) {
  Code::At at(code, integer.scope);
  llvm::Value *wide =
      code.CreateSExt(integer.value, integer.value->getType()->getWithNewBitWidth(64));
  wide = code.most(wide, Maths::like(wide, 0));
  return code.atom(code.least(wide, llvm::ConstantInt::get(wide->getType(), max)), max, mask);
}

Placed Emitter::build(Operation *op, const Index &index) {
  mlir::Value result = op->getResult(0);
  if (op->hasTrait<Pointwise>()) {
    llvm::SmallVector<Placed, 3> inputs;
    for (mlir::Value input : Maths::inputsOf(op))
      inputs.push_back(find(input, index));
    return combine(inputs, [&](Inputs in) { return maths.apply(op, in); });
  }
  auto narrow = [&](llvm::Value *wide) {
    return code.CreateTrunc(wide, wide->getType()->getWithNewBitWidth(32));
  };
  return llvm::TypeSwitch<Operation *, Placed>(op)
      .Case([&](ConstantOp) { return find(result, index); })
      .Case([&](IotaOp iota) {
        Index along = cut(result, iota.getAxis(), index).along;
        return combine({place(along)}, [&](Inputs in) {
          llvm::Type *type = in[0]->getType()->getWithNewType(maths.elementType(result));
          if (!type->isFPOrFPVectorTy())
            return narrow(in[0]);
          // Vector units convert only 32 bits at a time.
          bool fits = shapeOf(result)[iota.getAxis()] <= INT32_MAX;
          return code.CreateSIToFP(fits ? narrow(in[0]) : in[0], type);
        });
      })
      .Case([&](RandomOp random) {
        return combine({find(random.getSeed(), 0), find(random.getStream(), 0), place(index)},
                       [&](Inputs in) { return maths.random(in[0], in[1], narrow(in[2])); });
      })
      .Case<PadOp, ConcatOp>([&](auto joined) { return join(op, joined.getAxis(), index); })
      .Case([&](DynamicSliceOp slice) {
        Cut at = cut(result, slice.getAxis(), index);
        int64_t size = shapeOf(slice.getInput())[slice.getAxis()];
        int64_t room = size - shapeOf(result)[slice.getAxis()];
        Index start = clampedAtom(find(slice.getStart(), 0), room, nullptr);
        return find(slice.getInput(), at.join(at.along + start, size));
      })
      .Case([&](GatherOp gather) {
        int64_t rows = shapeOf(gather.getTable())[0];
        int64_t width = sizeOf(gather.getTable()) / rows;
        auto [token, column] = code.divide(index, width);
        Index row = clampedAtom(find(gather.getIds(), token), rows - 1, index.mask());
        return find(gather.getTable(), row * width + column);
      })
      .Case([&](TakeOp take) {
        int64_t size = shapeOf(take.getInput())[take.getAxis()];
        Index along = clampedAtom(find(take.getIndices(), index), size - 1, index.mask());
        return find(take.getInput(), cut(result, take.getAxis(), index).join(along, size));
      })
      .Case([&](UpdateOp updated) { return update(updated, index); })
      .Case([&](UnpackOp packed) { return unpack(packed, index); })
      .Case([&](UnpackBytesOp packed) {
        ArrayRef<int64_t> panels = shapeOf(packed.getInput());
        auto [k, n] = code.divide(index, shapeOf(result)[1]);
        auto [unit, inUnit] = code.divide(k, packed.getGroup());
        auto [column, inWord] = code.divide(n, 4 / packed.getGroup());
        auto [panel, word] = code.divide(column, panels[2]);
        Placed bits = find(packed.getInput(), (panel * panels[1] + unit) * panels[2] + word);
        return combine({bits, place((inWord * packed.getGroup() + inUnit) * 8)}, [&](Inputs in) {
          auto fit = [&](llvm::Value *value) { return index.varies() ? code.widen(value) : value; };
          llvm::Value *shifted = code.CreateLShr(fit(in[0]), fit(narrow(in[1])));
          llvm::Type *type = shifted->getType();
          return code.CreateSIToFP(code.CreateTrunc(shifted, type->getWithNewBitWidth(8)),
                                   type->getWithNewType(code.getFloatTy()));
        });
      })
      .Case([&](RoundRowsOp rounded) { return roundRows(rounded, index); })
      .Case([&](ReduceOp reduction) { return reduce(reduction, index); })
      .Case([&](PartialSumOp sum) { return partialSum(sum, index); })
      .DefaultUnreachable("an op that no kernel may hold");
}

/// A concat, or a pad as a concat with zeros. Where the index may fall into several parts, each is
/// read at the nearest position that it has, and one is picked.
Placed Emitter::join(Operation *op, int64_t axis, const Index &index) {
  mlir::Value result = op->getResult(0);
  llvm::SmallVector<std::pair<mlir::Value, int64_t>> parts;
  int64_t size = shapeOf(result)[axis];
  if (auto pad = dyn_cast<PadOp>(op)) {
    int64_t length = shapeOf(pad.getInput())[axis];
    parts = {{nullptr, pad.getStart()},
             {pad.getInput(), length},
             {nullptr, size - pad.getStart() - length}};
  } else {
    for (mlir::Value part : op->getOperands())
      parts.emplace_back(part, shapeOf(part)[axis]);
  }
  Cut at = cut(result, axis, index);
  // Among the parts for which `read` gives something.
  auto pick = [&](llvm::function_ref<Placed(mlir::Value, const Index &, int64_t)> read) {
    Placed picked;
    int64_t end = size;
    for (auto [part, length] : llvm::reverse(parts)) {
      int64_t begin = end - length;
      if (length > 0 && at.along.min() < end && at.along.max() >= begin)
        if (Placed own = read(part, at.along - begin, length);
            own.value && own.value != picked.value)
          picked = picked.value ? select(isBelow(at.along, end), own, picked) : own;
      end = begin;
    }
    return picked;
  };

  // Of many parts in memory, the address is picked, which leaves the inner loop one load.
  llvm::Type *element = maths.elementType(result);
  auto baseOf = [&](mlir::Value part) -> llvm::Value * {
    auto bound = bindings.find(stripReshapes(part));
    return bound == bindings.end() || bound->second.place ? nullptr : bound->second.base;
  };
  Placed loaded;
  if (!at.along.varies() && !at.outer.varies() && !element->isIntegerTy(1) &&
      llvm::count_if(op->getOperands(), baseOf) > FewParts) {
    Placed start = pick([&](mlir::Value part, const Index &along, int64_t length) {
      if (!baseOf(part))
        return Placed();
      Index first = (at.outer * length + code.clamp(along, length - 1)) * at.stride;
      return combine({place(first)},
                     [&](Inputs in) { return code.CreateGEP(element, baseOf(part), in[0]); });
    });
    if (start.value) {
      loaded.scope = deeper(start.scope, code.scopeOf(at.inner));
      Code::At inside(code, loaded.scope);
      loaded.value = code.load(element, start.value, at.inner);
    }
  }
  return pick([&](mlir::Value part, const Index &along, int64_t length) {
    if (!part)
      return Placed{maths.constant(result, 0), floor};
    return loaded.value && baseOf(part)
               ? loaded
               : find(part, at.join(code.clamp(along, length - 1), length));
  });
}

Placed Emitter::update(UpdateOp op, const Index &index) {
  Cut at = cut(op, op.getAxis(), index);
  int64_t length = shapeOf(op.getPart())[op.getAxis()];
  Index start = clampedAtom(find(op.getStart(), 0), shapeOf(op)[op.getAxis()] - length, nullptr);
  Placed position = combine({place(at.along), place(start)}, [&](Inputs in) {
    return code.CreateSub(in[0], at.along.varies() ? code.widen(in[1]) : in[1]);
  });
  Placed inside = combine({position}, [&](Inputs in) {
    return code.CreateICmpULT(in[0], llvm::ConstantInt::get(in[0]->getType(), length));
  });
  Index nearest = clampedAtom(position, length - 1, index.mask());
  return select(inside, find(op.getPart(), at.join(nearest, length)), find(op.getInput(), index));
}

Placed Emitter::unpack(UnpackOp op, const Index &index) {
  ArrayRef<int64_t> packed = shapeOf(op.getInput());
  auto [k, n] = code.divide(index, shapeOf(op)[1]);
  auto [panel, column] = code.divide(n, packed[2]);
  auto [row, half] = code.divide(k, packed[3]);
  Placed stored =
      find(op.getInput(), ((panel * packed[1] + row) * packed[2] + column) * packed[3] + half);
  if (packed[3] == 1)
    return stored;
  return combine({stored}, [&](Inputs in) {
    llvm::Type *type = in[0]->getType();
    llvm::Value *bits = code.CreateShl(code.CreateZExt(in[0], type->getWithNewBitWidth(32)), 16);
    return code.CreateBitCast(bits, type->getWithNewType(code.getFloatTy()));
  });
}

/// The plain way, for a kernel that does not multiply in integers.
Placed Emitter::roundRows(Operation *op, const Index &index) {
  mlir::Value input = op->getOperand(0);
  int64_t length = shapeOf(input).back();
  Index row = code.divide(index, length).first;
  Placed step{nullptr, deeper(floor, code.scopeOf(row))};
  {
    Code::At at(code, step.scope);
    llvm::Type *f32 = code.getFloatTy();
    Accumulator largest(code, Reduction::Max, row.varies() ? code.vectorOf(f32) : f32, length);
    code.forEach(length, [&](const Index &column) {
      largest.add(
          code.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, get(input, row * length + column)));
    });
    step.value = stepOfRow(code, largest.total());
  }
  return combine({find(input, index), step}, [&](Inputs in) {
    auto fit = [&](llvm::Value *value) { return index.varies() ? code.widen(value) : value; };
    llvm::Value *steps = code.CreateFDiv(fit(in[0]), fit(in[1]));
    return code.CreateFMul(code.CreateUnaryIntrinsic(llvm::Intrinsic::roundeven, steps),
                           fit(in[1]));
  });
}

Placed Emitter::reduce(ReduceOp op, const Index &index) {
  mlir::Value input = op.getInput();
  Shape keptSizes;
  Shape keptStrides;
  Shape sizes;
  Shape strides;
  for (auto [axis, stride] : llvm::enumerate(stridesOf(shapeOf(input)))) {
    bool reduced = llvm::is_contained(op.getAxes(), axis);
    (reduced ? sizes : keptSizes).push_back(shapeOf(input)[axis]);
    (reduced ? strides : keptStrides).push_back(stride);
  }
  Index first = restride(code, index, keptSizes, keptStrides);
  // Where the lanes are not yet in use, they walk the trailing run of reduced axes.
  int64_t run = 1;
  while (!index.varies() && !sizes.empty() && (strides.back() == run || sizes.back() == 1)) {
    run *= sizes.pop_back_val();
    strides.pop_back();
  }

  Scope *scope = deeper(floor, code.scopeOf(index));
  Code::At at(code, scope);
  Accumulator sum(code, op.getKind(), code.vectorOf(maths.elementType(op)),
                  product(sizes) * vectorsIn(input, run));
  llvm::Value *neutral = sum.neutral();
  code.forEach(product(sizes), [&](const Index &outer) {
    Index start = first + restride(code, outer, sizes, strides);
    forElements({input}, run, [&](const Index &inner) {
      llvm::Value *element = code.widen(get(input, start + inner));
      if (!index.varies() && !inner.varies())
        element = code.CreateInsertElement(neutral, code.CreateExtractElement(element, 0UL), 0UL);
      else if (!index.varies() && inner.mask())
        element = code.CreateSelect(inner.mask(), element, neutral);
      sum.add(element);
    });
  });
  llvm::Value *result = sum.total();
  if (index.varies())
    return {result, scope};
  for (unsigned half = code.lanes / 2; half > 0; half /= 2) {
    auto part = [&](int from) {
      return code.CreateShuffleVector(result, llvm::to_vector(llvm::seq<int>(from, from + half)));
    };
    llvm::Value *low = part(0);
    result = sum.merge(low, part(static_cast<int>(half)));
  }
  return {code.CreateExtractElement(result, 0UL), scope};
}

/// The plain way, for a sum that cannot share the loop over its kernel's rows.
Placed Emitter::partialSum(PartialSumOp op, const Index &index) {
  ArrayRef<int64_t> shape = shapeOf(op.getInput());
  auto [block, column] = code.divide(index, shape[1]);
  Scope *scope = deeper(floor, code.scopeOf(index));
  Code::At at(code, scope);
  Placed zero{maths.constant(op, 0), floor};
  llvm::Type *f32 = code.getFloatTy();
  Accumulator sum(code, Reduction::Sum, index.varies() ? code.vectorOf(f32) : f32, op.getBlock());
  code.forEach(op.getBlock(), [&](const Index &step) {
    Index row = block * op.getBlock() + step;
    Placed element = find(op.getInput(), code.clamp(row, shape[0] - 1) * shape[1] + column);
    sum.add(select(isBelow(row, shape[0]), element, zero).value);
  });
  return {sum.total(), scope};
}

static bool dependsOnReduction(mlir::Value value) {
  llvm::SmallSetVector<Operation *, 16> feeding;
  if (Operation *own = value.getDefiningOp())
    feeding.insert(own);
  for (unsigned next = 0; next < feeding.size(); ++next) {
    if (isa<ReduceOp>(feeding[next]))
      return true;
    for (mlir::Value operand : feeding[next]->getOperands())
      if (Operation *source = operand.getDefiningOp())
        feeding.insert(source);
  }
  return false;
}

Emitter::Walk Emitter::walkOf(ArrayRef<mlir::Value> roots) {
  Walk walk;
  std::set<int64_t> periods;
  llvm::SmallSetVector<mlir::Value, 16> reached(roots.begin(), roots.end());
  for (unsigned next = 0; next < reached.size(); ++next) {
    mlir::Value value = reached[next];
    Operation *op = value.getDefiningOp();
    if (!op)
      continue;
    ArrayRef<int64_t> shape = shapeOf(value);
    auto along = [&](int64_t axis) {
      periods.insert({product(shape.drop_front(axis)), product(shape.drop_front(axis + 1))});
    };
    auto seam = [&](int64_t axis, int64_t position) {
      if (product(shape.drop_front(axis + 1)) == 1)
        walk.seams.emplace_back(shape[axis], position);
    };
    if (op->hasTrait<Pointwise>() || isa<ReshapeOp>(op)) {
      reached.insert(op->operand_begin(), op->operand_end());
    } else if (isPermutation(op) || isa<BroadcastOp>(op)) {
      Shape strides = llvm::cast<ViewInterface>(op).getStridedView().strides;
      std::optional<int64_t> continued;
      for (int64_t axis = rankOf(value) - 1; axis >= 0; --axis) {
        if (shape[axis] == 1)
          continue;
        if (continued && *continued != strides[axis])
          periods.insert(product(shape.drop_front(axis + 1)));
        continued = strides[axis] * shape[axis];
      }
      mlir::Value input = op->getOperand(0);
      if (!continued || sizeOf(input) == sizeOf(value))
        reached.insert(input);
      else if (repeatsTrailing(llvm::cast<BroadcastOp>(op)) && dependsOnReduction(input))
        walk.sharedRun = std::max(walk.sharedRun, sizeOf(value) / sizeOf(input));
    } else if (auto pad = dyn_cast<PadOp>(op)) {
      along(pad.getAxis());
      seam(pad.getAxis(), pad.getStart());
      seam(pad.getAxis(), pad.getStart() + shapeOf(pad.getInput())[pad.getAxis()]);
    } else if (auto concat = dyn_cast<ConcatOp>(op)) {
      along(concat.getAxis());
      int64_t position = 0;
      for (mlir::Value part : concat.getInputs())
        seam(concat.getAxis(), position += shapeOf(part)[concat.getAxis()]);
    } else if (auto gather = dyn_cast<GatherOp>(op)) {
      periods.insert(product(shapeOf(gather.getTable()).drop_front()));
    } else if (auto reduction = dyn_cast<ReduceOp>(op)) {
      walk.scalar |= reducesTrailing(reduction) && sizeOf(reduction.getInput()) > 2 * sizeOf(value);
      if (!shape.empty() && !reducesTrailing(reduction))
        periods.insert(shape.back());
    } else {
      llvm::TypeSwitch<Operation *>(op).Case<IotaOp, SliceOp, DynamicSliceOp, UpdateOp, TakeOp>(
          [&](auto view) { along(view.getAxis()); });
    }
  }
  for (int64_t period : periods)
    if (period > 1 && (walk.periods.empty() || period % walk.periods.back() == 0))
      walk.periods.push_back(period);
  // Each stretch between seams gets a copy of all the code.
  llvm::sort(walk.seams);
  walk.seams.erase(llvm::unique(walk.seams), walk.seams.end());
  if (walk.seams.size() > FewSeams && walk.seams.size() * reached.size() > MostCopiedValues)
    walk.seams.clear();
  return walk;
}

int64_t Emitter::vectorsIn(mlir::Value root, int64_t extent) const {
  Walk walk = walkOf(root);
  if (walk.scalar)
    return extent;
  auto *period = llvm::find_if(walk.periods, [&](int64_t length) { return extent % length == 0; });
  int64_t row = period == walk.periods.end() ? extent : *period;
  return extent / row * ceilDiv(row, code.lanes);
}

void Emitter::forElements(ArrayRef<mlir::Value> roots, int64_t extent, Code::Body body) {
  Walk walk = walkOf(roots);
  llvm::erase_if(walk.periods, [&](int64_t p) { return p >= extent || extent % p != 0; });
  forNest(walk, walk.periods, extent, 0, body);
}

void Emitter::forNest(const Walk &walk, ArrayRef<int64_t> periods, int64_t extent,
                      const Index &start, Code::Body body) {
  if (!periods.empty()) {
    code.forEach(extent / periods.back(), [&](const Index &outer) {
      forNest(walk, periods.drop_back(), periods.back(), start + outer * periods.back(), body);
    });
    return;
  }
  // One loop for each stretch between seams, so that no element has to pick its source.
  std::set<int64_t> ends{extent};
  for (auto [length, position] : walk.seams)
    if (length == extent && position > 0)
      ends.insert(position);
  int64_t begin = 0;
  for (int64_t end : ends) {
    auto shifted = [&](const Index &index) { body(start + index + begin); };
    if (walk.scalar)
      code.forEach(end - begin, shifted);
    else
      code.forVectors(end - begin, shifted);
    begin = end;
  }
}

} // namespace nc
