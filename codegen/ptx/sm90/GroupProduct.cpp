#include "codegen/ptx/sm90/GroupProduct.h"

using llvm::Value;

namespace nc::ptx::sm90 {

/// What one instruction reads along the depth.
constexpr int64_t StepBytes = 32;

NamedRegisters::NamedRegisters(GpuCode &code, llvm::StringRef name, llvm::StringRef type,
                               int64_t count)
    : code(code), name("%" + name.str()) {
  // The entry block is printed first, so the declaration comes before every use.
  llvm::IRBuilderBase::InsertPointGuard guard(code);
  llvm::BasicBlock &entry = code.GetInsertBlock()->getParent()->getEntryBlock();
  code.SetInsertPoint(&entry, entry.begin());
  code.instruction(".reg ." + type + " " + this->name + "<" + llvm::Twine(count) + ">;");
}

std::string NamedRegisters::list(int64_t first, int64_t count) const {
  std::string text;
  for (int64_t number = first; number < first + count; ++number)
    text += (text.empty() ? "{" : ", ") + at(number);
  return text + "}";
}

void RegisterFactor::set(const Fragment &values) const {
  for (int64_t column = 0; column < values.ownColumns; column += 2)
    for (int64_t row = 0; row < 2; ++row)
      code.instruction("cvt.rn.bf16x2.f32 " + at(column + row) + ", $0, $1;",
                       {values.at(row, column + 1), values.at(row, column)});
}

/// The matrix descriptor of a factor's part for one step along the depth.
static Value *describe(GpuCode &code, const SharedFactor &factor, int64_t step) {
  const Tile &tile = factor.tile;
  int64_t stripBytes = tile.rows * SwizzleBytes;
  int64_t inStrip = SwizzleBytes / StepBytes;
  Int start = tile.base + (factor.flipped ? factor.first / tile.stripColumns() * stripBytes
                                          : factor.first * SwizzleBytes);
  int64_t offset = factor.flipped ? step * (StepBytes / tile.elementBytes) * SwizzleBytes
                                  : step / inStrip * stripBytes + step % inStrip * StepBytes;
  // In units of 16 bytes: the address, the distance between strips where one product reads several,
  // and that between groups of eight rows. The top bits choose the swizzle.
  uint64_t leading = factor.flipped ? stripBytes / Chunk : 1;
  uint64_t high = 8 * SwizzleBytes / Chunk | uint64_t{1} << 30;
  Int low = start / Chunk % (1 << 14) + static_cast<int64_t>(offset / Chunk + (leading << 16));
  return code.compute("mov.b64 $0, {$1, $2};", {low, code.getInt32(high)}, code.getInt64Ty());
}

std::string Sums::opcode() const {
  return llvm::formatv("wgmma.mma_async.sync.aligned.m64n{0}k16.f32.bf16.bf16 {1}", columns,
                       list(0, columns / 2));
}

void Sums::add(const SharedFactor &a, const SharedFactor &b, Value *keep) const {
  std::string text =
      opcode() +
      llvm::formatv(", $0, $1, $2, 1, 1, {0:d}, {1:d};", int{a.flipped}, int{b.flipped}).str();
  if (a.tile.elementBytes == 1)
    text =
        llvm::formatv("wgmma.mma_async.sync.aligned.m64n{0}k32.f32.{1}.{2} {3}, $0, $1, $2, 1, 1;",
                      columns, a.format, b.format, list(0, columns / 2));
  for (int64_t step = 0; step < a.depth() * a.tile.elementBytes / StepBytes; ++step)
    code.instruction(text, {describe(code, a, step), describe(code, b, step),
                            step == 0 ? keep : code.getTrue()});
}

void Sums::add(const RegisterFactor &a, const SharedFactor &b) const {
  for (int64_t step = 0; step < a.depth / 16; ++step)
    code.instruction(opcode() + ", " + a.list(4 * step, 4) + ", $0, $1, 1, 1, " +
                         (b.flipped ? "1;" : "0;"),
                     {describe(code, b, step), code.getTrue()});
}

void Sums::zero() const {
  std::string text;
  for (int64_t number = 0; number < columns / 2; ++number)
    text += "mov.b32 " + at(number) + ", 0;\n\t";
  code.instruction(text);
}

void Sums::add(const Sums &other) const {
  std::string text;
  for (int64_t number = 0; number < columns / 2; ++number)
    text += llvm::formatv("add.rn.f32 {0}, {0}, {1};\n\t", at(number), other.at(number));
  code.instruction(text);
}

Fragment Sums::read() const {
  Fragment values(code, 16, columns);
  std::string text;
  for (int64_t row = 0; row < values.ownRows; ++row)
    for (int64_t column = 0; column < values.ownColumns; ++column)
      text += llvm::formatv("mov.b32 ${0}, {1};\n\t", row * values.ownColumns + column,
                            at(numberOf(row, column)));
  values.values =
      code.instruction(text, {}, llvm::SmallVector<llvm::Type *>(columns / 2, code.getFloatTy()));
  return values;
}

void Sums::scale(llvm::ArrayRef<Value *> factors) const {
  std::string text;
  for (int64_t column = 0; column < columns / 4; ++column)
    for (int64_t row = 0; row < 2; ++row)
      text += llvm::formatv("mul.rn.f32 {0}, {0}, ${1};\n\t", at(numberOf(row, column)), row);
  code.instruction(text, factors);
}

void Sums::storePair(Int address, int64_t row, int64_t column) const {
  code.instruction("st.shared.v2.f32 [$0], " + list(numberOf(row, column), 2) + ";", {address});
}

} // namespace nc::ptx::sm90
