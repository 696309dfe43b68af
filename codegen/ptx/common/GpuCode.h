// The code of one GPU thread: what `Code` builds, and the instructions that only PTX has.
#pragma once

#include "codegen/emit/Maths.h"
#include "codegen/ptx/common/Target.h"

namespace nc::ptx {

constexpr int64_t WarpSize = 32;
/// Of one block.
constexpr int64_t MostThreads = 1024;
/// The bytes of the widest access, which is also what `cp.async` copies and a row of `ldmatrix`.
constexpr int64_t Chunk = 16;

/// An i32 with operators, for positions in tiles and addresses in shared memory. The other operand
/// is an `Int` or a number. Only numbers that are not negative may be divided.
class Int {
public:
  Int() = default;
  Int(Code &code, llvm::Value *value) : code(&code), value(value) {}
  operator llvm::Value *() const { return value; }

  template <typename T> Int operator+(T b) const { return {*code, code->CreateAdd(value, of(b))}; }
  template <typename T> Int operator-(T b) const { return {*code, code->CreateSub(value, of(b))}; }
  template <typename T> Int operator*(T b) const { return {*code, code->CreateMul(value, of(b))}; }
  template <typename T> Int operator/(T b) const { return {*code, code->CreateUDiv(value, of(b))}; }
  template <typename T> Int operator%(T b) const { return {*code, code->CreateURem(value, of(b))}; }
  template <typename T> Int operator^(T b) const { return {*code, code->CreateXor(value, of(b))}; }
  template <typename T> Int atMost(T b) const { return {*code, code->least(value, of(b))}; }
  template <typename T> Int atLeast(T b) const { return {*code, code->most(value, of(b))}; }
  template <typename T> llvm::Value *operator<(T b) const {
    return code->CreateICmpSLT(value, of(b));
  }
  template <typename T> llvm::Value *operator>=(T b) const {
    return code->CreateICmpSGE(value, of(b));
  }
  template <typename T> llvm::Value *equals(T b) const { return code->CreateICmpEQ(value, of(b)); }

private:
  static llvm::Value *of(Int other) { return other.value; }
  llvm::Value *of(int64_t number) const { return code->getInt32(static_cast<uint32_t>(number)); }

  Code *code = nullptr;
  llvm::Value *value = nullptr;
};

/// A vector is four neighbouring elements of one thread.
class GpuCode final : public Code {
public:
  using Value = llvm::Value;

  GpuCode(llvm::Function *function, const Target &target) : Code(function, 4), target(target) {}

  // Integers.

  Int integer(int64_t number) { return {*this, getInt32(static_cast<uint32_t>(number))}; }
  Int narrow(const Index &index) { return {*this, CreateTrunc(valueOf(index), getInt32Ty())}; }
  /// An index for a number in [0, extent), known from the current scope on.
  Index indexOf(Int number, int64_t extent) {
    return atom(CreateZExt(number, getInt64Ty()), extent - 1);
  }
  Int pick(Value *condition, Int a, Int b) { return {*this, CreateSelect(condition, a, b)}; }
  Index clamp(const Index &index, int64_t max) override;

  // Control flow. A null condition is true.

  Values repeat(Int count, const Values &initial,
                llvm::function_ref<Values(Int, const Values &)> body);
  void repeat(Int count, llvm::function_ref<void(Int)> body);
  void guard(Value *condition, llvm::function_ref<void()> body);
  /// What `change` gives where the condition holds, and else `values`.
  Values changeIf(Value *condition, const Values &values, llvm::function_ref<Values()> change);
  Value *both(Value *a, Value *b) { return a && b ? CreateAnd(a, b) : a ? a : b; }

  // Global memory.

  /// Lets loads and stores from this base be as wide as the alignment allows.
  void noteAlignment(Value *base, int64_t bytes) { alignments[base] = bytes; }
  Value *load(llvm::Type *element, Value *base, const Index &index) override;
  void store(Value *value, Value *base, const Index &index) override;
  /// `pointer` moved on by count * bytes, in 64 bits.
  Value *moved(Value *pointer, Int count, int64_t bytes);

  // Shared memory, by 32-bit addresses. Elements have 32 bits, and are moved 1, 2 or 4 at a time.

  Values loadShared(llvm::Type *element, Int address, unsigned count = 1);
  void storeShared(Int address, llvm::ArrayRef<Value *> values);

  // Threads together.

  void syncBlock() { instruction("bar.sync 0;"); }
  void syncWarp() { instruction("bar.warp.sync 0xffffffff;"); }
  /// Folds a value over each aligned group of `width` lanes; all get the same bits. `members` is
  /// the mask of the lanes that get here together, by default all.
  Value *foldLanes(Value *value, int64_t width, llvm::function_ref<Value *(Value *, Value *)> merge,
                   Value *members = nullptr);

  // Arithmetic.

  Value *real(double number) { return llvm::ConstantFP::get(getFloatTy(), number); }
  Value *exp2(Value *x) { return eachLane("ex2.approx.ftz.f32", x); }
  /// Two numbers rounded to bf16, in an i32.
  Value *packBf16(Value *low, Value *high);
  Value *native(mlir::Operation *op, llvm::ArrayRef<Value *> inputs, double bound) override;
  bool flushesDenormals() const override { return false; }
  Value *vectorFrom(llvm::ArrayRef<Value *> elements);

  /// Inline PTX that keeps its place among the others. The results are $0 on, then the inputs.
  Values instruction(const llvm::Twine &text, llvm::ArrayRef<Value *> inputs = {},
                     llvm::ArrayRef<llvm::Type *> results = {}) {
    return assembly(text, inputs, results, true);
  }
  /// Inline PTX that only computes its result.
  Value *compute(const llvm::Twine &text, llvm::ArrayRef<Value *> inputs, llvm::Type *result) {
    return assembly(text, inputs, result, false).front();
  }
  /// "{$first, ...}" for so many operands.
  static std::string operands(size_t first, size_t count);

  const Target &target;

private:
  Values assembly(const llvm::Twine &text, llvm::ArrayRef<Value *> inputs,
                  llvm::ArrayRef<llvm::Type *> results, bool ordered);
  Value *eachLane(llvm::StringRef opcode, Value *x);
  Value *address(llvm::Type *element, Value *base, const Index &index, int64_t lane);
  std::optional<llvm::Align> vectorAlignment(llvm::Type *element, Value *base, const Index &index);

  llvm::DenseMap<Value *, int64_t> alignments;
};

} // namespace nc::ptx
