#include "codegen/emit/Code.h"

#include "llvm/IR/Module.h"

#include <numeric>

using namespace llvm;

namespace nc {

Code::Code(Function *function, int64_t lanes)
    : IRBuilder(BasicBlock::Create(function->getContext(), "", function)), lanes(lanes),
      function(function) {
  enter(&scopes.emplace_back(Scope{0, CreateRetVoid()}));
}

void Code::enter(Scope *target) {
  scope = target;
  SetInsertPoint(target->anchor);
}

/// Runs `body` in a new scope before `anchor`; `entry` is the branch that leads into it.
void Code::nest(Instruction *anchor, Instruction *entry, function_ref<void()> body) {
  Scope *outer = scope;
  Instruction *resume = std::exchange(outer->anchor, entry);
  enter(&scopes.emplace_back(Scope{outer->depth + 1, anchor}));
  body();
  outer->anchor = resume;
  enter(outer);
}

Code::Values Code::repeat(Value *first, function_ref<Value *(Value *)> holds,
                          function_ref<Value *(Value *)> next, const Values &initial,
                          function_ref<Values(Value *, const Values &)> body) {
  Value *entered = holds(first);
  BasicBlock *before = scope->anchor->getParent();
  BasicBlock *after = before->splitBasicBlock(scope->anchor);
  BasicBlock *header = BasicBlock::Create(getContext(), "", function, after);
  before->getTerminator()->eraseFromParent();
  SetInsertPoint(before);
  Instruction *entry = CreateCondBr(entered, header, after);

  SetInsertPoint(header);
  PHINode *counter = CreatePHI(getInt64Ty(), 2);
  counter->addIncoming(first, before);
  Values carried;
  for (Value *value : initial) {
    PHINode *phi = CreatePHI(value->getType(), 2);
    phi->addIncoming(value, before);
    carried.push_back(phi);
  }
  Value *following = next(counter);
  Instruction *latch = CreateCondBr(holds(following), header, after);

  Values updated;
  nest(&*header->getFirstNonPHIIt(), entry, [&] { updated = body(counter, carried); });
  counter->addIncoming(following, latch->getParent());
  Values results;
  SetInsertPoint(after, after->begin());
  for (auto [phi, start, last] : zip(carried, initial, updated)) {
    cast<PHINode>(phi)->addIncoming(last, latch->getParent());
    PHINode *result = CreatePHI(last->getType(), 2);
    result->addIncoming(start, entry->getParent());
    result->addIncoming(last, latch->getParent());
    results.push_back(result);
  }
  enter(scope);
  return results;
}

Code::Values Code::loop(Value *begin, Value *end, int64_t step, const Values &initial,
                        function_ref<Values(Value *, const Values &)> body) {
  return repeat(
      begin, [&](Value *counter) { return CreateICmpSLT(counter, end); },
      [&](Value *counter) { return CreateNSWAdd(counter, number(step)); }, initial, body);
}

Code::Values Code::forBits(Value *bits, const Values &initial,
                           function_ref<Values(Value *, const Values &)> body) {
  return repeat(
      bits, [&](Value *left) { return CreateIsNotNull(left); },
      [&](Value *left) { return CreateAnd(left, CreateSub(left, number(1))); }, initial,
      [&](Value *left, const Values &carried) {
        return body(CreateBinaryIntrinsic(Intrinsic::cttz, left, getTrue()), carried);
      });
}

void Code::loop(Value *begin, Value *end, int64_t step, function_ref<void(Value *)> body) {
  loop(begin, end, step, {}, [&](Value *counter, const Values &) {
    body(counter);
    return Values();
  });
}

void Code::forRange(Value *begin, Value *end, int64_t extent, Body body) {
  loop(begin, end, 1, [&](Value *counter) { body(atom(counter, extent - 1)); });
}

void Code::forEach(int64_t extent, Body body) {
  if (extent == 1)
    body(0);
  else if (extent > 1)
    forRange(number(0), number(extent), extent, body);
}

void Code::forVectors(int64_t extent, Body body) {
  int64_t whole = extent / lanes;
  if (whole > unrolledVectors)
    forEach(whole, [&](const Index &vector) { body(vector * lanes + lane(lanes)); });
  else
    for (int64_t vector = 0; vector < whole; ++vector)
      body(lane(lanes) + vector * lanes);
  if (extent % lanes != 0)
    body(lane(extent % lanes) + whole * lanes);
}

void Code::forVectors(Value *begin, Value *end, int64_t extent, Body body) {
  int64_t whole = extent / lanes;
  if (whole > 0)
    forRange(CreateUDiv(begin, number(lanes)), CreateUDiv(end, number(lanes)), whole,
             [&](const Index &vector) { body(vector * lanes + lane(lanes)); });
  if (extent % lanes != 0)
    when(CreateICmpEQ(end, number(extent)), [&] {
      // A single lane would be a constant index, whose loads may leave the condition.
      body(extent % lanes == 1 ? atom(plus(end, -1), extent - 1)
                               : lane(extent % lanes) + whole * lanes);
    });
}

void Code::when(Value *condition, function_ref<void()> body) {
  if (auto *known = dyn_cast<ConstantInt>(condition)) {
    if (known->isOne())
      body();
    return;
  }
  BasicBlock *before = scope->anchor->getParent();
  BasicBlock *after = before->splitBasicBlock(scope->anchor);
  BasicBlock *inside = BasicBlock::Create(getContext(), "", function, after);
  before->getTerminator()->eraseFromParent();
  SetInsertPoint(before);
  Instruction *entry = CreateCondBr(condition, inside, after);
  SetInsertPoint(inside);
  nest(CreateBr(after), entry, body);
}

void Code::choose(Value *condition, function_ref<void()> onTrue, function_ref<void()> onFalse) {
  when(condition, onTrue);
  when(CreateNot(condition), onFalse);
}

Index Code::newAtom(Atom atom) {
  atom.id = atoms.size();
  return Index(&atoms.emplace_back(atom));
}

Index Code::atom(Value *value, int64_t max, Value *mask) {
  if (auto *known = dyn_cast<ConstantInt>(value))
    return known->getSExtValue();
  Atom::Kind kind = value->getType()->isVectorTy() ? Atom::Vector : Atom::Scalar;
  return newAtom({.kind = kind, .max = max, .value = value, .mask = mask, .scope = scope});
}

Index Code::probe(int64_t extent) {
  return newAtom({.kind = Atom::Probe, .max = extent - 1, .scope = top()});
}

Index Code::lane(int64_t count) {
  if (count == lanes && allLanes.varies())
    return allLanes;
  SmallVector<Constant *> numbers;
  SmallVector<Constant *> mask;
  for (int64_t i = 0; i < lanes; ++i) {
    // Lanes past the end repeat the last, so that whatever is derived from them stays in range.
    numbers.push_back(getInt64(std::min(i, count - 1)));
    mask.push_back(getInt1(i < count));
  }
  Index index = newAtom({.kind = Atom::Lane,
                         .max = count - 1,
                         .value = ConstantVector::get(numbers),
                         .mask = count == lanes ? nullptr : ConstantVector::get(mask),
                         // A tail may stand under a condition, which its loads must not leave.
                         .scope = count == lanes ? top() : scope});
  if (count == lanes)
    allLanes = index;
  return index;
}

/// Writes `index` as unit * high + low, where low holds the terms that `unit` does not divide.
static std::pair<Index, Index> separate(const Index &index, int64_t unit) {
  Index high = divideFloorSigned(index.constant, unit);
  Index low = index.constant - high.constant * unit;
  for (Index::Term term : index.terms) {
    if (term.factor % unit == 0)
      high.terms.push_back({term.atom, term.factor / unit});
    else
      low.terms.push_back(term);
  }
  return {high, low};
}

std::pair<Index, Index> Code::divide(const Index &index, int64_t divisor) {
  if (index.min() >= 0 && index.max() < divisor)
    return {0, index};
  auto [whole, rest] = separate(index, divisor);
  if (rest.max() < divisor)
    return {whole, rest};
  // Small terms that never carry into the large ones stay out of the division.
  int64_t best = 1;
  int64_t unit = divisor;
  auto terms = rest.terms;
  sort(terms, [](Index::Term a, Index::Term b) { return a.factor > b.factor; });
  for (Index::Term term : terms) {
    unit = std::gcd(unit, term.factor);
    if (separate(rest, unit).second.max() < unit)
      best = std::max(best, unit);
  }
  auto [high, low] = separate(rest, best);
  auto [quotient, remainder] = divideAtRunTime(high, divisor / best);
  return {whole + quotient, remainder * best + low};
}

std::pair<Index, Index> Code::divideAtRunTime(const Index &index, int64_t divisor) {
  if (index.find(Atom::Probe))
    return {probe(index.max() / divisor + 1), probe(divisor)};
  auto [entry, fresh] = divisions.try_emplace({index, divisor});
  if (fresh) {
    At at(*this, scopeOf(index));
    Value *value = valueOf(index);
    Type *wide = value->getType();
    // Vector units have no 64-bit multiply-high to divide with.
    if (isUInt<31>(index.max()) && isUInt<31>(divisor))
      value = CreateTrunc(value, wide->getWithNewBitWidth(32));
    Value *by = ConstantInt::get(value->getType(), divisor);
    Value *quotient = CreateUDiv(value, by);
    Value *remainder = CreateSub(value, CreateMul(quotient, by));
    entry->second = {atom(CreateZExt(quotient, wide), index.max() / divisor, index.mask()),
                     atom(CreateZExt(remainder, wide), divisor - 1, index.mask())};
  }
  return entry->second;
}

Index Code::clamp(const Index &index, int64_t max) {
  if (index.min() >= 0 && index.max() <= max)
    return index;
  auto [entry, fresh] = clamps.try_emplace({index, max});
  if (fresh) {
    At at(*this, scopeOf(index));
    Value *value = valueOf(index);
    value = most(value, ConstantInt::get(value->getType(), 0));
    entry->second = atom(least(value, ConstantInt::get(value->getType(), max)), max, index.mask());
  }
  return entry->second;
}

Scope *Code::scopeOf(const Index &index) {
  Scope *found = top();
  for (Index::Term term : index.terms)
    found = deeper(found, term.atom->scope);
  return found;
}

Value *Code::valueOf(const Index &index) {
  // Outer terms first, each added in its own scope, so that inner loops add only their own.
  auto terms = index.terms;
  sort(terms, [](Index::Term a, Index::Term b) {
    return std::tuple(a.atom->kind != Atom::Scalar, a.atom->scope->depth, a.atom->id) <
           std::tuple(b.atom->kind != Atom::Scalar, b.atom->scope->depth, b.atom->id);
  });
  Value *sum = nullptr;
  Scope *where = top();
  for (Index::Term term : terms) {
    where = deeper(where, term.atom->scope);
    At at(*this, where);
    Value *part = times(term.atom->value, term.factor);
    if (sum && part->getType()->isVectorTy())
      sum = widen(sum);
    sum = sum ? CreateNSWAdd(sum, part) : part;
  }
  At at(*this, where);
  return sum ? plus(sum, index.constant) : number(index.constant);
}

static bool isContiguous(const Index &index) {
  const Index::Term *lane = index.find(Atom::Lane);
  return lane && lane->factor == 1 && !index.find(Atom::Vector) &&
         count_if(index.terms, [](Index::Term term) { return term.atom->kind == Atom::Lane; }) == 1;
}

/// The first lane's address where the lanes lie side by side, and else each lane's.
Value *Code::address(Type *element, Value *base, const Index &index) {
  Index uniform;
  Index varying;
  for (Index::Term term : index.terms)
    (term.atom->kind == Atom::Scalar ? uniform : varying).terms.push_back(term);
  if (!uniform.terms.empty())
    base = CreateGEP(element, base, valueOf(uniform));
  if (index.constant != 0)
    base = CreateGEP(element, base, number(index.constant));
  if (varying.terms.empty() || isContiguous(index))
    return base;
  Value *offsets = valueOf(varying);
  if (isUInt<31>(varying.max()))
    offsets = CreateTrunc(offsets, vectorOf(getInt32Ty()));
  return CreateGEP(element, base, offsets);
}

Value *Code::load(Type *element, Value *base, const Index &index) {
  if (element->isIntegerTy(1))
    return CreateIsNotNull(load(getInt8Ty(), base, index));
  Align align(element->getPrimitiveSizeInBits() / 8);
  Value *from = address(element, base, index);
  if (!index.varies())
    return CreateAlignedLoad(element, from, align);
  VectorType *type = vectorOf(element);
  Value *zeros = Constant::getNullValue(type);
  if (!isContiguous(index))
    return CreateMaskedGather(type, from, align, index.mask(), zeros);
  if (index.mask())
    return CreateMaskedLoad(type, from, align, index.mask(), zeros);
  return CreateAlignedLoad(type, from, align);
}

void Code::store(Value *value, Value *base, const Index &index) {
  if (value->getType()->isIntOrIntVectorTy(1))
    value = CreateZExt(value, value->getType()->getWithNewBitWidth(8));
  Type *element = value->getType()->getScalarType();
  Align align(element->getPrimitiveSizeInBits() / 8);
  Value *to = address(element, base, index);
  if (!index.varies())
    CreateAlignedStore(value, to, align);
  else if (!isContiguous(index))
    CreateMaskedScatter(widen(value), to, align, index.mask());
  // AMD's processors take dozens of cycles for AVX2's masked store, and NEON has none.
  else if (int64_t count = index.find(Atom::Lane)->atom->max + 1; count < lanes && lanes <= 8)
    CreateAlignedStore(CreateShuffleVector(widen(value), to_vector(seq<int>(count))), to, align);
  else if (index.mask())
    CreateMaskedStore(widen(value), to, align, index.mask());
  else
    CreateAlignedStore(widen(value), to, align);
}

Value *Code::advance(Value *base, Value *elements) {
  return CreateGEP(getFloatTy(), base, elements);
}

void Code::zero(Value *base, int64_t elements) {
  forVectors(elements, [&](const Index &i) { store(ConstantFP::get(getFloatTy(), 0), base, i); });
}

Value *Code::variable(Type *type) {
  BasicBlock &entry = function->getEntryBlock();
  return IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

Value *Code::plus(Value *a, int64_t b) {
  return b == 0 ? a : CreateNSWAdd(a, ConstantInt::getSigned(a->getType(), b));
}

Value *Code::times(Value *a, int64_t b) {
  return b == 1 ? a : CreateNSWMul(a, ConstantInt::getSigned(a->getType(), b));
}

Value *Code::least(Value *a, Value *b) { return CreateSelect(CreateICmpSLT(a, b), a, b); }

Value *Code::most(Value *a, Value *b) { return CreateSelect(CreateICmpSGT(a, b), a, b); }

Value *Code::widen(Value *value) {
  return value->getType()->isVectorTy() ? value : CreateVectorSplat(lanes, value);
}

VectorType *Code::vectorOf(Type *element) const { return FixedVectorType::get(element, lanes); }

} // namespace nc
