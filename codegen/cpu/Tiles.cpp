#include "codegen/cpu/Tiles.h"

#include "codegen/cpu/KernelBuilder.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IntrinsicsX86.h"

#include <set>

using llvm::Value;

namespace nc::cpu {

void callShared(Code &caller, const Target &target, const std::string &name,
                const Code::Values &arguments, llvm::function_ref<void(Code &)> define) {
  llvm::Function *function = caller.module().getFunction(name);
  if (!function) {
    auto types = llvm::map_to_vector(arguments, [](Value *value) { return value->getType(); });
    function = createFunction(caller.module(), target, name, types);
    function->setLinkage(llvm::Function::InternalLinkage);
    Code code(function, target.lanes);
    define(code);
  }
  caller.CreateCall(function, arguments);
}

Value *halfOfPairs(Code &code, Value *pairs, bool high) {
  Value *bits = code.CreateBitCast(pairs, code.vectorOf(code.getInt32Ty()));
  bits = high ? code.CreateAnd(bits, Maths::like(bits, -0x10000)) : code.CreateShl(bits, 16);
  return code.CreateBitCast(bits, code.vectorOf(code.getFloatTy()));
}

Value *dotPairs(Code &code, const Target &target, Value *sum, Value *a, Value *b) {
  if (target.has("avx512bf16")) {
    auto *halves = llvm::FixedVectorType::get(code.getBFloatTy(), 2 * code.lanes);
    return code.CreateIntrinsic(
        llvm::Intrinsic::x86_avx512bf16_dpbf16ps_512,
        {sum, code.CreateBitCast(b, halves), code.CreateBitCast(a, halves)});
  }
  // The same from f32 instructions, with which any processor can check the layout of pairs.
  for (bool high : {true, false}) {
    Value *factor = halfOfPairs(code, a, high);
    sum = Maths(code).fma(factor, halfOfPairs(code, b, high), sum);
  }
  return sum;
}

Value *dotIntegers(Code &code, const Target &target, Value *sum, Value *a, Value *b) {
  namespace Intrinsic = llvm::Intrinsic;
  bool isWide = code.lanes == 16;
  if (code.lanes >= 8 && target.has(isWide ? "avx512vnni" : "avxvnni"))
    return code.CreateIntrinsic(isWide ? Intrinsic::x86_avx512_vpdpwssd_512
                                       : Intrinsic::x86_avx512_vpdpwssd_256,
                                {sum, a, b});
  if (code.lanes >= 8 && target.has(isWide ? "avx512bw" : "avx2")) {
    Value *products = code.CreateIntrinsic(
        isWide ? Intrinsic::x86_avx512_pmaddw_d_512 : Intrinsic::x86_avx2_pmadd_wd, {a, b});
    // Without the fence, LLVM regroups the sums of an unrolled loop and runs out of registers.
    llvm::Type *floats = code.vectorOf(code.getFloatTy());
    Value *bits = code.CreateBitCast(code.CreateAdd(sum, products), floats);
    return code.CreateBitCast(code.CreateArithmeticFence(bits, floats), sum->getType());
  }
  // The same from plain instructions, with which any processor can check the layout of pairs.
  for (unsigned half : {0U, 1U}) {
    auto widen = [&](Value *pairs) {
      return code.CreateSExt(
          code.CreateShuffleVector(pairs, llvm::createStrideMask(half, 2, code.lanes)),
          sum->getType());
    };
    Value *factor = widen(a);
    sum = code.CreateAdd(sum, code.CreateMul(factor, widen(b)));
  }
  return sum;
}

void storeSums(Code &code, llvm::ArrayRef<Value *> sums, int64_t vectors, Value *c, Value *cRow,
               Value *accumulate) {
  auto finish = [&](bool adds) {
    Value *to = c;
    for (int64_t first = 0; first < std::ssize(sums); first += vectors, to = code.advance(to, cRow))
      for (int64_t v = 0; v < vectors; ++v) {
        Value *sum = sums[first + v];
        Index at = code.lane(code.lanes) + v * code.lanes;
        code.store(adds ? code.CreateFAdd(sum, code.load(code.getFloatTy(), to, at)) : sum, to, at);
      }
  };
  code.choose(accumulate, [&] { finish(true); }, [&] { finish(false); });
}

namespace {

/// One register tile, as a function of (a, b, c, cRow, depth, accumulate) and then `extras`.
struct Tile {
  Tile(const Target &target, const ProductLayout &layout, const Product &product, int64_t rows,
       int64_t vectors)
      : target(target), layout(layout), product(product), rows(rows), vectors(vectors),
        isMinor(product.keepA || product.keepB ||
                2 * rows * vectors < target.tileRows * target.tileVectors),
        steps(isMinor ? 1 : target.tileSteps) {
    auto *depth = llvm::dyn_cast<llvm::ConstantInt>(product.depth);
    hasRest = (depth ? depth->getSExtValue() : layout.depthMultiple) % steps != 0;
  }

  std::string name() const {
    std::string text = llvm::formatv("tile.{0}x{1}{2}.a{3}", rows, vectors * target.lanes,
                                     layout.pairs ? ".bf16" : "", layout.aRow);
    if (!isMinor)
      text += llvm::formatv("_{0}.b{1}{2}", layout.aDepth, layout.bDepth, hasRest ? ".rest" : "");
    // A kept copy has the strides of a whole tile.
    if (product.keepA)
      text += llvm::formatv(".keep_a{0}", layout.tileRows);
    if (product.keepB)
      text += llvm::formatv(".keep_b{0}", layout.tileVectors * target.lanes);
    if (layout.aheadStep > 0)
      text += llvm::formatv(".ahead{0}", layout.aheadStep);
    return text;
  }

  Code::Values extras(Code &code) const {
    Code::Values values{product.keepA, product.keepB,
                        layout.aheadStep > 0 ? product.ahead : nullptr};
    llvm::erase(values, nullptr);
    if (isMinor)
      values.append({code.number(layout.aDepth), code.number(layout.bDepth)});
    return values;
  }

  void define(Code &code) const;

  const Target &target;
  const ProductLayout &layout;
  const Product &product;
  int64_t rows, vectors;
  /// Such a tile does little of the work, so it is made quick to compile: it is not unrolled, and
  /// serves all strides along k.
  bool isMinor;
  int64_t steps;
  /// Whether the depth may be no multiple of the steps.
  bool hasRest = true;
};

void Tile::define(Code &code) const {
  llvm::Type *f32 = code.getFloatTy();
  Index lane = code.lane(code.lanes);
  unsigned given = 6;
  auto extra = [&](bool isGiven) { return isGiven ? code.argument(given++) : nullptr; };
  Value *keepA = extra(product.keepA), *keepB = extra(product.keepB),
        *ahead = extra(layout.aheadStep > 0);
  Value *aDepth = isMinor ? extra(true) : code.number(layout.aDepth);
  Value *bDepth = isMinor ? extra(true) : code.number(layout.bDepth);
  Code::Values start{code.argument(0), code.argument(1)};
  start.append(rows * vectors, llvm::Constant::getNullValue(code.vectorOf(f32)));
  auto step = [&](Value *k, const Code::Values &old) {
    Code::Values next{code.advance(old[0], aDepth), code.advance(old[1], bDepth)};
    if (ahead)
      prefetchRow(code, code.advance(ahead, code.times(k, layout.aheadStep)), layout.aheadStep);
    Code::Values b;
    for (int64_t v = 0; v < vectors; ++v)
      b.push_back(code.load(f32, old[1], lane + v * code.lanes));
    if (keepA) {
      Value *all =
          code.CreateAlignedLoad(llvm::FixedVectorType::get(f32, rows), old[0], llvm::Align(4));
      code.CreateAlignedStore(all, code.advance(keepA, code.times(k, layout.tileRows)),
                              llvm::Align(4));
    }
    for (int64_t v = 0; keepB && v < vectors; ++v)
      code.store(b[v], code.advance(keepB, code.times(k, layout.tileVectors * code.lanes)),
                 lane + v * code.lanes);
    for (int64_t row = 0; row < rows; ++row) {
      Value *a = code.widen(code.load(f32, old[0], row * layout.aRow));
      for (Value *column : b) {
        Value *sum = old[next.size()];
        next.push_back(layout.pairs ? dotPairs(code, target, sum, a, column)
                                    : Maths(code).fma(a, column, sum));
      }
    }
    return next;
  };
  Value *depth = code.argument(4),
        *whole = hasRest ? code.CreateAnd(depth, code.number(-steps)) : depth;
  Code::Values sums =
      code.loop(code.number(0), whole, steps, start, [&](Value *k, Code::Values values) {
        for (int64_t copy = 0; copy < steps; ++copy)
          values = step(code.plus(k, copy), values);
        return values;
      });
  if (hasRest)
    sums = code.loop(whole, depth, 1, sums, step);
  storeSums(code, llvm::ArrayRef(sums).drop_front(2), vectors, code.argument(2), code.argument(3),
            code.argument(5));
}

} // namespace

void forTiles(Code &code, TileCount extent, int64_t tile,
              llvm::function_ref<void(Value *, int64_t)> body) {
  Value *rest = extent.tail ? code.CreateURem(extent.count, code.number(tile)) : code.number(0);
  Value *whole = code.CreateSub(extent.count, rest);
  auto *known = llvm::dyn_cast<llvm::ConstantInt>(whole);
  if (!known || known->getSExtValue() > tile)
    code.loop(code.number(0), whole, tile, [&](Value *first) { body(first, tile); });
  else if (!known->isZero())
    body(code.number(0), tile);
  code.when(code.CreateIsNotNull(rest), [&] { body(whole, extent.tail); });
}

void multiply(Code &code, const Target &target, const ProductLayout &layout,
              const Product &product) {
  forTiles(code, product.rows, layout.tileRows, [&](Value *row, int64_t rows) {
    Value *a = code.advance(product.a, code.times(row, layout.aRow));
    Value *cRow = code.advance(product.c, code.times(row, layout.cRow));
    forTiles(code, product.vectors, layout.tileVectors, [&](Value *vector, int64_t vectors) {
      Value *panel = code.CreateUDiv(vector, code.number(layout.tileVectors));
      Value *b = code.advance(product.b, code.times(panel, layout.bPanel));
      Value *c = code.advance(cRow, code.times(vector, code.lanes));
      Tile tile(target, layout, product, rows, vectors);
      Code::Values arguments{a, b, c, code.number(layout.cRow), product.depth, product.accumulate};
      arguments.append(tile.extras(code));
      callShared(code, target, tile.name(), arguments, [&](Code &body) { tile.define(body); });
    });
  });
}

void multiplyRows(Code &code, const Target &target, ProductLayout layout, Product product,
                  Value *count, llvm::ArrayRef<int64_t> counts, int64_t vectors) {
  auto run = [&](Value *rows, int64_t tileRows) {
    // Beside its sums, a tile holds one row of b and one element of a.
    int64_t widest = (target.registers - 1) / (tileRows + 1);
    layout.tileRows = tileRows;
    layout.tileVectors = ceilDiv(vectors, ceilDiv(vectors, widest));
    layout.bPanel = layout.tileVectors * code.lanes;
    product.rows = {rows};
    product.vectors = {code.number(vectors), vectors % layout.tileVectors};
    multiply(code, target, layout, product);
  };
  // A narrow tile has registers for more rows.
  int64_t tallest = target.tileRows * (2 * vectors <= target.tileVectors ? 2 : 1);
  Value *rest = code.CreateURem(count, code.number(tallest)), *whole = code.CreateSub(count, rest);
  if (std::ranges::max(counts) >= tallest)
    run(whole, tallest);
  product.a = code.advance(product.a, code.times(whole, layout.aRow));
  product.c = code.advance(product.c, code.times(whole, layout.cRow));
  std::set<int64_t> tails;
  for (int64_t each : counts)
    if (int64_t tail = each % tallest; tail > 0 && tails.insert(tail).second)
      code.when(code.CreateICmpEQ(rest, code.number(tail)), [&] { run(code.number(tail), tail); });
}

void prefetchRow(Code &code, Value *first, int64_t length) {
  for (int64_t element = 0; element < length; element += LineElements)
    code.CreateIntrinsic(
        llvm::Intrinsic::prefetch, {code.getPtrTy()},
        {code.advance(first, element), code.getInt32(0), code.getInt32(3), code.getInt32(1)});
}

/// prefetch(first, stride, rows)
static void definePrefetch(Code &code, int64_t lines) {
  code.loop(code.number(0), code.argument(2), 1, [&](Value *row) {
    prefetchRow(code, code.advance(code.argument(0), code.CreateMul(row, code.argument(1))),
                lines * LineElements);
  });
}

void prefetch(Code &code, const Target &target, const Lines &lines, Value *part, int64_t parts) {
  constexpr int64_t MostInRow = 8;
  // Pieces of rows are dealt out along the rows first, and then across them.
  int64_t inRow = ceilDiv(lines.length, LineElements);
  int64_t across = std::clamp<int64_t>(parts / lines.rows, 1, inRow);
  int64_t count = ceilDiv(inRow, across);
  int64_t rows = ceilDiv(lines.rows, parts / across);
  part = part ? part : code.number(0);
  Value *row = code.times(code.CreateUDiv(part, code.number(across)), rows);
  Value *column = code.times(code.CreateURem(part, code.number(across)), count * LineElements);
  Value *first = code.advance(lines.first, code.CreateAdd(code.times(row, lines.stride), column));
  Value *left = code.least(code.CreateSub(code.number(lines.rows), row), code.number(rows));
  int64_t pieces = ceilDiv(count, MostInRow);
  count = ceilDiv(count, pieces);
  code.forEach(pieces, [&](const Index &piece) {
    callShared(
        code, target, llvm::formatv("prefetch.{0}", count),
        {code.advance(first, piece * (count * LineElements)), code.number(lines.stride), left},
        [&](Code &body) { definePrefetch(body, count); });
  });
}

/// transpose(from, fromRow, to, toRow)
static void defineTranspose(Code &code, int64_t storedRows) {
  int lanes = static_cast<int>(code.lanes);
  Index lane = code.lane(lanes);
  Code::Values rows;
  for (int row = 0; row < lanes; ++row)
    rows.push_back(code.load(code.getFloatTy(),
                             code.advance(code.argument(0), code.times(code.argument(1), row)),
                             lane));
  // Each round swaps the off-diagonal blocks of one size.
  for (int block = 1; block < lanes; block *= 2) {
    llvm::SmallVector<int> upper;
    llvm::SmallVector<int> lower;
    for (int i = 0; i < lanes; ++i) {
      upper.push_back(i & block ? lanes + i - block : i);
      lower.push_back(i & block ? lanes + i : i + block);
    }
    for (int row = 0; row < lanes; ++row) {
      if (row & block)
        continue;
      Value *first = code.CreateShuffleVector(rows[row], rows[row + block], upper);
      rows[row + block] = code.CreateShuffleVector(rows[row], rows[row + block], lower);
      rows[row] = first;
    }
  }
  for (int row = 0; row < storedRows; ++row)
    code.store(rows[row], code.advance(code.argument(2), code.times(code.argument(3), row)), lane);
}

void transposeSquare(Code &code, const Target &target, Value *from, int64_t fromRow, Value *to,
                     int64_t toRow, int64_t rows) {
  callShared(code, target, llvm::formatv("transpose.{0}", rows),
             {from, code.number(fromRow), to, code.number(toRow)},
             [&](Code &square) { defineTranspose(square, rows); });
}

void transposeMatrix(Code &code, const Target &target, Value *from, Value *to, int64_t rows,
                     int64_t columns) {
  int64_t lanes = code.lanes;
  code.forEach(rows / lanes, [&](const Index &row) {
    code.forEach(columns / lanes, [&](const Index &column) {
      transposeSquare(code, target, code.advance(from, (row * columns + column) * lanes), columns,
                      code.advance(to, (column * rows + row) * lanes), rows, lanes);
    });
  });
}

} // namespace nc::cpu
