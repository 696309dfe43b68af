// The register-blocked inner loops that matmul and attention share. Each is a function of its own,
// generated once for all the kernels that use the same shape.
#pragma once

#include "codegen/cpu/Target.h"
#include "codegen/emit/Code.h"
#include "dialect/Ops.h"

namespace nc::cpu {

/// 32-bit elements in a cache line.
constexpr int64_t LineElements = 16;

/// Whether a product of this precision reads two bf16 values from each 32-bit unit.
inline bool readsPairs(const Target &target, Precision reads) {
  return reads == Precision::BF16 && target.pairsBf16;
}

/// Where the operands of c = a b lie. Distances count 32-bit elements.
struct ProductLayout {
  /// The block of c that stays in registers.
  int64_t tileRows = 0;
  int64_t tileVectors = 0;
  /// a[row, k] is at row * aRow + k * aDepth.
  int64_t aRow = 0;
  int64_t aDepth = 0;
  /// b[k, column] is at k * bDepth + column, for a tile's columns; the next tile's are bPanel on.
  int64_t bDepth = 0;
  int64_t bPanel = 0;
  int64_t cRow = 0;
  /// Whether each element of a and b is two bf16 values, for consecutive k.
  bool pairs = false;
  /// What is known to divide every depth.
  int64_t depthMultiple = 1;
  /// With each k, a tile asks for so many more elements from `Product::ahead` on.
  int64_t aheadStep = 0;
};

/// A run-time count of rows or vectors. `tail` is what it leaves over whole tiles, if it leaves
/// anything. With a tail of 0 the count is rounded up to whole tiles.
struct TileCount {
  llvm::Value *count = nullptr;
  int64_t tail = 0;
};

/// Runs `body` on the start and size of each tile.
void forTiles(Code &code, TileCount extent, int64_t tile,
              llvm::function_ref<void(llvm::Value *, int64_t)> body);

/// Calls the function of this name, which `define` builds on first use.
void callShared(Code &caller, const Target &target, const std::string &name,
                const Code::Values &arguments, llvm::function_ref<void(Code &)> define);

struct Product {
  llvm::Value *a = nullptr;
  llvm::Value *b = nullptr;
  llvm::Value *c = nullptr;
  TileCount rows;
  TileCount vectors;
  llvm::Value *depth = nullptr;
  /// An i1: add to c instead of overwriting it.
  llvm::Value *accumulate = nullptr;
  /// Where a product of one tile leaves what it read, as [k, row] or [k, column] without gaps, or
  /// null. Its stores hide behind the arithmetic. To keep a, its rows must be neighbours.
  llvm::Value *keepA = nullptr;
  llvm::Value *keepB = nullptr;
  /// What a later product will read.
  llvm::Value *ahead = nullptr;
};

void multiply(Code &code, const Target &target, const ProductLayout &layout,
              const Product &product);

/// The same with the tile that suits each count of rows, which is one of `counts`. `layout` and
/// `product` leave the tile and the rows open. The order of each sum does not depend on the count.
void multiplyRows(Code &code, const Target &target, ProductLayout layout, Product product,
                  llvm::Value *count, llvm::ArrayRef<int64_t> counts, int64_t vectors);

/// Stores vectors of sums in rows of `vectors`, `cRow` apart, or adds them if the i1 says so.
void storeSums(Code &code, llvm::ArrayRef<llvm::Value *> sums, int64_t vectors, llvm::Value *c,
               llvm::Value *cRow, llvm::Value *accumulate);

/// One value of each pair of bf16, as f32.
llvm::Value *halfOfPairs(Code &code, llvm::Value *pairs, bool high);

/// sum + a.low * b.low + a.high * b.high, where a and b hold pairs of bf16.
llvm::Value *dotPairs(Code &code, const Target &target, llvm::Value *sum, llvm::Value *a,
                      llvm::Value *b);

/// The same in i32, where a and b are vectors of twice as many i16.
llvm::Value *dotIntegers(Code &code, const Target &target, llvm::Value *sum, llvm::Value *a,
                         llvm::Value *b);

/// Rows of cache lines that will be needed soon. Nothing is read, so they may reach past a buffer.
struct Lines {
  llvm::Value *first = nullptr;
  int64_t rows = 0;
  /// In 32-bit elements.
  int64_t length = 0;
  int64_t stride = 0;
};

void prefetchRow(Code &code, llvm::Value *first, int64_t length);

/// Asks for one of `parts` shares of the lines. A little before each tile overlaps with its
/// arithmetic, where all at once would wait for the memory.
void prefetch(Code &code, const Target &target, const Lines &lines, llvm::Value *part = nullptr,
              int64_t parts = 1);

/// Transposes a square of one vector's width, and stores the first `rows` rows of the result.
void transposeSquare(Code &code, const Target &target, llvm::Value *from, int64_t fromRow,
                     llvm::Value *to, int64_t toRow, int64_t rows);

/// Transposes a dense matrix whose sides are multiples of the lanes.
void transposeMatrix(Code &code, const Target &target, llvm::Value *from, llvm::Value *to,
                     int64_t rows, int64_t columns);

} // namespace nc::cpu
