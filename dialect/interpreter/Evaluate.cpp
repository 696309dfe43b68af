#include "dialect/interpreter/Evaluate.h"

#include "dialect/ir/Decoding.h"
#include "dialect/ir/Narrow.h"
#include "llvm/ADT/TypeSwitch.h"

#include <bit>
#include <cmath>
#include <numeric>

using namespace mlir;

namespace nc {

using Sizes = ArrayRef<int64_t>;
using Operands = ArrayRef<const Elements *>;

//===--- Rounding and noise ---===//

static double roundToBf16(double x) {
  if (std::isnan(x))
    return x;
  auto bits = std::bit_cast<uint32_t>(static_cast<float>(x));
  return std::bit_cast<float>((bits + 0x7fff + ((bits >> 16) & 1)) & 0xffff0000);
}

static double roundToFp8(double x, const Fp8Format &format) {
  double limited = std::clamp<double>(static_cast<float>(x), -format.largest, format.largest);
  if (std::isnan(limited) || limited == 0)
    return limited;
  int step = std::max(std::ilogb(limited), format.leastExponent) - format.mantissaBits;
  return std::ldexp(std::nearbyint(std::ldexp(limited, -step)), step);
}

static uint32_t mix(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x7feb352dU;
  x = (x ^ (x >> 15)) * 0x846ca68bU;
  return x ^ (x >> 16);
}

/// The relative noise on an f32, which covers polynomial approximations too, and on a bf16.
constexpr double F32Noise = 0x1p-20, Bf16Noise = 0x1p-8;

static double roundToF32(double x) {
  auto rounded = static_cast<float>(x);
  return std::fpclassify(rounded) == FP_SUBNORMAL ? 0 : rounded;
}

/// Depends on the size of `x` and the seed alone, so that ties and opposites survive.
static double perturb(double x, double amount, uint64_t seed) {
  auto bits = std::bit_cast<uint32_t>(std::abs(static_cast<float>(x)));
  auto hash = static_cast<int32_t>(mix(bits ^ mix(static_cast<uint32_t>(seed))));
  return roundToF32(x * (1 + amount * 0x1p-31 * hash));
}

template <typename Function> static Elements map(const Elements &x, Function function) {
  Elements result(x.size());
  for (size_t i = 0; i < x.size(); ++i)
    result[i] = function(x[i]);
  return result;
}

template <typename Function>
static Elements map(const Elements &a, const Elements &b, Function function) {
  Elements result(a.size());
  for (size_t i = 0; i < a.size(); ++i)
    result[i] = function(a[i], b[i]);
  return result;
}

Elements withBf16Noise(const Elements &x, uint64_t seed) {
  return map(x, [&](double v) { return perturb(v, Bf16Noise, ~seed); });
}

/// The terms of a sum as it reads them, in `storage` if they differ from `x`. Noise on the terms
/// stands for the rounding of the partial sums.
static const Elements &readTerms(const Elements &x, Precision reads,
                                 const InterpreterOptions &options, Elements &storage) {
  bool rounds = reads == Precision::BF16 && options.roundsBf16;
  if (uint64_t seed = options.noiseSeed)
    return storage = map(x, [&](double v) {
             bool isExact = !rounds && v == std::trunc(v) && std::abs(v) < 0x1p12;
             return isExact ? v : perturb(v, rounds ? Bf16Noise : F32Noise, seed);
           });
  return rounds ? storage = map(x, roundToBf16) : x;
}

namespace {

/// Sums that take their terms in any order. Noise on the terms does not show that the order counts,
/// so every other noisy run adds in f32. It does that only within blocks: a sum that drifts with
/// its length is a fault, which the noise must not excuse.
class Sums {
public:
  Sums(Elements initial, const InterpreterOptions &options, int blockLength = 128)
      : totals(std::move(initial)), blocks(options.noiseSeed % 2 == 1 ? totals.size() : 0),
        blockLength(blockLength) {}

  void add(int64_t index, double term) {
    if (blocks.empty()) {
      totals[index] += term;
      return;
    }
    Block &block = blocks[index];
    block.sum += static_cast<float>(term);
    if (++block.terms == blockLength)
      totals[index] += std::exchange(block, {}).sum;
  }

  Elements finish() {
    for (auto [total, block] : llvm::zip(totals, blocks))
      total += block.sum;
    return std::move(totals);
  }

private:
  struct Block {
    float sum = 0;
    int terms = 0;
  };

  Elements totals;
  std::vector<Block> blocks;
  int blockLength;
};

} // namespace

//===--- Pointwise maths ---===//

static double wrap(int64_t x) { return static_cast<int32_t>(x); }
static double larger(double a, double b) { return a > b || std::isnan(a) ? a : b; }
static double smaller(double a, double b) { return a < b || std::isnan(a) ? a : b; }

static bool holds(Predicate predicate, double a, double b) {
  switch (predicate) {
  case Predicate::Eq:
    return a == b;
  case Predicate::Ne:
    return a != b;
  case Predicate::Lt:
    return a < b;
  case Predicate::Le:
    return a <= b;
  case Predicate::Gt:
    return a > b;
  case Predicate::Ge:
    return a >= b;
  }
  llvm_unreachable("unknown predicate");
}

static Elements convert(const Elements &x, Type element) {
  if (element.isInteger(1))
    return map(x, [](double v) { return v != 0; });
  if (element.isF32())
    return x;
  if (element.isBF16())
    return map(x, roundToBf16);
  if (const Fp8Format *format = fp8FormatOf(element))
    return map(x, [&](double v) { return roundToFp8(v, *format); });
  return map(x, [](double v) {
    return std::isnan(v) ? 0 : static_cast<int32_t>(std::clamp<double>(v, INT32_MIN, INT32_MAX));
  });
}

static double randomAt(double seed, double stream, int64_t position) {
  auto bits = [](double x) { return static_cast<uint32_t>(static_cast<int32_t>(x)); };
  uint32_t key = mix(mix(bits(seed)) + bits(stream));
  return ((mix(mix(static_cast<uint32_t>(position) + key) ^ key) >> 9) + 0.5) * 0x1p-23;
}

static Elements pointwise(Operation *op, Operands in) {
  Type element = typeOf(op->getResult(0)).getElementType();
  const Elements &x = *in.front(), &y = *in.back();
  // The result of i32 arithmetic fits in an i64 before it wraps.
  auto arithmetic = [&](auto function) {
    if (element.isF32())
      return map(x, y, function);
    return map(x, y, [&](double a, double b) {
      return wrap(function(static_cast<int64_t>(a), static_cast<int64_t>(b)));
    });
  };
  auto quotient = []<typename T>(T a, T b) { return std::is_integral_v<T> && b == 0 ? 0 : a / b; };
  return llvm::TypeSwitch<Operation *, Elements>(op)
      .Case([&](AddOp) { return arithmetic(std::plus()); })
      .Case([&](MulOp) { return arithmetic(std::multiplies()); })
      .Case([&](SubOp) { return arithmetic(std::minus()); })
      .Case([&](DivOp) { return arithmetic(quotient); })
      .Case([&](NegOp) { return arithmetic([](auto v, auto) { return -v; }); })
      .Case([&](AbsOp) { return arithmetic([](auto v, auto) { return std::abs(v); }); })
      .Case<MaxOp, OrOp>([&](auto) { return map(x, y, larger); })
      .Case<MinOp, AndOp>([&](auto) { return map(x, y, smaller); })
      .Case([&](PowOp) { return map(x, y, [](double a, double b) { return std::pow(a, b); }); })
      .Case([&](ExpOp) { return map(x, [](double v) { return std::exp(v); }); })
      .Case([&](LogOp) { return map(x, [](double v) { return std::log(v); }); })
      .Case([&](TanhOp) { return map(x, [](double v) { return std::tanh(v); }); })
      .Case([&](SigmoidOp) { return map(x, [](double v) { return 1 / (1 + std::exp(-v)); }); })
      .Case([&](ErfOp) { return map(x, [](double v) { return std::erf(v); }); })
      .Case([&](SqrtOp) { return map(x, [](double v) { return std::sqrt(v); }); })
      .Case([&](RsqrtOp) { return map(x, [](double v) { return 1 / std::sqrt(v); }); })
      .Case([&](SinOp) { return map(x, [](double v) { return std::sin(v); }); })
      .Case([&](CosOp) { return map(x, [](double v) { return std::cos(v); }); })
      .Case([&](FloorOp) { return map(x, [](double v) { return std::floor(v); }); })
      .Case([&](RoundOp) { return map(x, [](double v) { return std::nearbyint(v); }); })
      .Case([&](NotOp) { return map(x, [](double v) { return 1 - v; }); })
      .Case([&](StopGradientOp) { return x; })
      .Case([&](ConvertOp) { return convert(x, element); })
      .Case([&](CompareOp compare) {
        return map(x, y, [predicate = compare.getPredicate()](double a, double b) {
          return holds(predicate, a, b);
        });
      })
      .Case([&](SelectOp) {
        Elements result(x.size());
        for (size_t i = 0; i < x.size(); ++i)
          result[i] = x[i] != 0 ? (*in[1])[i] : y[i];
        return result;
      })
      .Case([&](RandomAtOp) {
        Elements result(x.size());
        for (size_t i = 0; i < x.size(); ++i)
          result[i] = randomAt(x[i], (*in[1])[i], static_cast<int64_t>(y[i]));
        return result;
      })
      .DefaultUnreachable("unknown pointwise op");
}

//===--- Moving elements ---===//

/// Calls `visit(i, offset)` for the row-major index `i` of each element of `shape`, where `offset`
/// is the sum of the element's coordinates times `strides`.
template <typename Visit> static void walk(Sizes shape, Sizes strides, Visit visit) {
  if (shape.empty())
    return visit(0, 0);
  Shape index(shape.size(), 0);
  int64_t size = product(shape), length = shape.back(), step = strides.back(), offset = 0;
  for (int64_t row = 0; row < size; row += length) {
    for (int64_t i = 0; i < length; ++i)
      visit(row + i, offset + i * step);
    for (size_t axis = shape.size() - 1; axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis])
        break;
      offset -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
}

static Elements view(const double *x, Sizes shape, Sizes strides) {
  Elements result(product(shape));
  walk(shape, strides, [&](int64_t i, int64_t offset) { result[i] = x[offset]; });
  return result;
}

static int64_t clampIndex(double index, int64_t last) {
  return std::clamp<int64_t>(static_cast<int64_t>(index), 0, last);
}

/// The offset of `part` in `whole`, where it starts at `start`, or as near to it as fits.
static int64_t offsetOf(Value part, Value whole, int64_t axis, double start) {
  return clampIndex(start, shapeOf(whole)[axis] - shapeOf(part)[axis]) *
         stridesOf(shapeOf(whole))[axis];
}

template <typename Op> static Elements slice(Op op, const Elements &x, double start) {
  return view(&x[offsetOf(op.getResult(), op.getInput(), op.getAxis(), start)],
              shapeOf(op.getResult()), stridesOf(shapeOf(op.getInput())));
}

/// Writes `x`, the elements of `part`, into `result`, the elements of `op`'s result.
template <typename Op>
static Elements place(Op op, Elements result, Value part, const Elements &x, double start) {
  double *target = &result[offsetOf(part, op.getResult(), op.getAxis(), start)];
  walk(shapeOf(part), stridesOf(shapeOf(op.getResult())),
       [&](int64_t i, int64_t offset) { target[offset] = x[i]; });
  return result;
}

static Elements concat(ConcatOp op, Operands in) {
  Elements result(sizeOf(op.getResult()));
  double start = 0;
  for (auto [part, elements] : llvm::zip(op.getInputs(), in)) {
    result = place(op, std::move(result), part, *elements, start);
    start += static_cast<double>(shapeOf(part)[op.getAxis()]);
  }
  return result;
}

static Elements broadcast(BroadcastOp op, const Elements &x) {
  Sizes from = shapeOf(op.getInput());
  Shape strides(rankOf(op.getResult()), 0);
  for (auto [axis, size, stride] : llvm::zip(op.getAxes(), from, stridesOf(from)))
    strides[axis] = size == 1 ? 0 : stride;
  return view(x.data(), shapeOf(op.getResult()), strides);
}

static Elements transpose(TransposeOp op, const Elements &x) {
  Shape from = stridesOf(shapeOf(op.getInput())), strides;
  for (int64_t axis : op.getOrder())
    strides.push_back(from[axis]);
  return view(x.data(), shapeOf(op.getResult()), strides);
}

/// Calls `visit(i, offset)` for each element of the rows that `ids` pick from a table.
template <typename Visit> static void walkRows(Value table, const Elements &ids, Visit visit) {
  int64_t rows = shapeOf(table).front(), width = sizeOf(table) / rows, i = 0;
  for (double id : ids)
    for (int64_t j = 0, start = clampIndex(id, rows - 1) * width; j < width; ++j)
      visit(i++, start + j);
}

/// Calls `visit(i, offset)` for each index of a take or scatter, and the element that it names.
template <typename Op, typename Visit>
static void walkIndices(Op op, const Elements &indices, Visit visit) {
  Sizes shape = shapeOf(op.getInput());
  Shape strides = stridesOf(shape);
  int64_t step = std::exchange(strides[op.getAxis()], 0), last = shape[op.getAxis()] - 1;
  walk(shapeOf(op.getIndices()), strides,
       [&](int64_t i, int64_t line) { visit(i, line + clampIndex(indices[i], last) * step); });
}

static Elements scatter(ScatterOp op, Operands in, const InterpreterOptions &options) {
  bool isFloat = typeOf(op).getElementType().isF32();
  Sums sums(*in[0], isFloat ? options : InterpreterOptions(), 8192);
  walkIndices(op, *in[1], [&](int64_t i, int64_t at) { sums.add(at, (*in[2])[i]); });
  return isFloat ? sums.finish()
                 : map(sums.finish(), [](double sum) { return wrap(static_cast<int64_t>(sum)); });
}

static Elements topk(TopkOp op, const Elements &x) {
  int64_t length = shapeOf(op.getInput()).back(), kept = shapeOf(op).back();
  Elements result;
  std::vector<int64_t> order(length);
  for (const double *row = x.data(); row != x.data() + x.size(); row += length) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + kept, std::greater(), [&](int64_t i) {
      return std::tuple(std::isnan(row[i]), std::isnan(row[i]) ? 0 : row[i], -i);
    });
    result.insert(result.end(), order.begin(), order.begin() + kept);
  }
  return result;
}

/// Calls `visit(i, offset)` for each element of a matrix and its place in the panels.
template <typename Visit> static void walkPanels(Value matrix, Value panels, Visit visit) {
  int64_t rows = shapeOf(matrix)[0], columns = shapeOf(matrix)[1];
  int64_t groups = shapeOf(panels)[1], width = shapeOf(panels)[2], depth = shapeOf(panels)[3];
  for (int64_t k = 0; k < rows; ++k)
    for (int64_t n = 0; n < columns; ++n)
      visit(k * columns + n,
            ((n / width * groups + k / depth) * width + n % width) * depth + k % depth);
}

static Elements unpackBytes(UnpackBytesOp op, const Elements &words) {
  int64_t rows = shapeOf(op)[0], columns = shapeOf(op)[1], width = op.getWidth();
  int64_t group = op.getGroup(), units = shapeOf(op.getInput())[1];
  Elements matrix(rows * columns);
  for (int64_t k = 0; k < rows; ++k)
    for (int64_t n = 0; n < columns; ++n) {
      int64_t byte = ((n / width * units + k / group) * width + n % width) * group + k % group;
      matrix[k * columns + n] =
          static_cast<int8_t>(static_cast<int32_t>(words[byte / 4]) >> byte % 4 * 8);
    }
  return matrix;
}

static Elements roundRows(RoundRowsOp op, Elements rows, const InterpreterOptions &options) {
  size_t length = shapeOf(op).back();
  for (size_t first = 0; first < rows.size(); first += length) {
    llvm::MutableArrayRef<double> row(&rows[first], length);
    double step = LeastRowStep;
    for (double x : row)
      step = std::isfinite(x) ? std::max(step, std::abs(x) / RowSteps) : NAN;
    for (double &x : row) {
      // In f32, a quotient near a tie may fall on its other side.
      double steps = options.noiseSeed ? perturb(x / step, F32Noise, options.noiseSeed) : x / step;
      x = std::nearbyint(steps) * step;
    }
  }
  return rows;
}

static Elements writeCache(CacheWriteOp op, Operands in) {
  Sizes shape = shapeOf(op);
  int64_t heads = shape[1], places = shape[2], width = shape[3];
  Elements cache = *in[0];
  for (int64_t token = 0; token < std::ssize(*in[1]); ++token) {
    auto slot = static_cast<int64_t>((*in[1])[token]);
    for (int64_t head = 0; head < heads && slot >= 0 && slot < shape[0] * places; ++head)
      std::copy_n(&(*in[2])[(token * heads + head) * width], width,
                  &cache[((slot / places * heads + head) * places + slot % places) * width]);
  }
  return cache;
}

//===--- Sources and sums ---===//

static Elements constant(ConstantOp op) {
  if (std::optional<double> number = splatValue(op.getResult()))
    return Elements(sizeOf(op.getResult()), *number);
  auto dense = cast<DenseElementsAttr>(op.getValue());
  if (dense.getElementType().isF32())
    return {dense.value_begin<float>(), dense.value_end<float>()};
  if (dense.getElementType().isInteger(1))
    return {dense.value_begin<bool>(), dense.value_end<bool>()};
  return {dense.value_begin<int32_t>(), dense.value_end<int32_t>()};
}

static Elements iota(IotaOp op) {
  Shape strides(rankOf(op.getResult()), 0);
  strides[op.getAxis()] = 1;
  Elements result(sizeOf(op.getResult()));
  walk(shapeOf(op.getResult()), strides,
       [&](int64_t i, int64_t position) { result[i] = static_cast<double>(position); });
  return result;
}

static Elements random(int64_t size, double seed, double stream) {
  Elements result(size);
  for (int64_t i = 0; i < size; ++i)
    result[i] = randomAt(seed, stream, i);
  return result;
}

static Elements reduce(ReduceOp op, const Elements &x, const InterpreterOptions &options) {
  Sizes shape = shapeOf(op.getInput());
  Shape strides = stridesOf(shapeOf(op.getResult()));
  for (int64_t axis : op.getAxes())
    strides.insert(strides.begin() + axis, 0);
  bool isMax = op.getKind() == Reduction::Max;
  Elements result(sizeOf(op.getResult()), isMax ? -INFINITY : 0), storage;
  if (isMax) {
    walk(shape, strides, [&](int64_t i, int64_t at) { result[at] = larger(result[at], x[i]); });
  } else if (typeOf(op.getInput()).getElementType().isF32()) {
    const Elements &terms = readTerms(x, Precision::F32, options, storage);
    Sums sums(std::move(result), options);
    walk(shape, strides, [&](int64_t i, int64_t at) { sums.add(at, terms[i]); });
    result = sums.finish();
  } else {
    walk(shape, strides, [&](int64_t i, int64_t at) {
      result[at] = wrap(static_cast<int64_t>(result[at] + x[i]));
    });
  }
  return result;
}

static Elements partialSum(PartialSumOp op, const Elements &x) {
  int64_t rows = shapeOf(op.getInput())[0], columns = shapeOf(op.getInput())[1];
  Elements result(sizeOf(op.getResult()));
  for (int64_t i = 0, block = op.getBlock(); i < rows; ++i)
    for (int64_t j = 0; j < columns; ++j)
      result[i / block * columns + j] += x[i * columns + j];
  return result;
}

/// Adds `a[rows, depth]` times `b[depth, columns]` to `c`, with a few rows of `b` at a time.
static void addProduct(const double *__restrict a, const double *__restrict b, double *__restrict c,
                       int64_t rows, int64_t depth, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i, a += depth, c += columns) {
    int64_t k = 0;
    for (; k + 4 <= depth; k += 4)
      for (int64_t j = 0; j < columns; ++j) {
        const double *column = b + k * columns + j;
        c[j] += (a[k] * column[0] + a[k + 1] * column[columns]) +
                (a[k + 2] * column[2 * columns] + a[k + 3] * column[3 * columns]);
      }
    for (; k < depth; ++k)
      for (int64_t j = 0; j < columns; ++j)
        c[j] += a[k] * b[k * columns + j];
  }
}

static Elements matmul(MatmulOp op, Operands in, const InterpreterOptions &options) {
  Elements storage[2], result(sizeOf(op.getResult()));
  Precision reads = options.noiseSeed && options.noiseOfBf16 ? Precision::BF16 : op.getReads();
  const Elements &a = readTerms(*in[0], reads, options, storage[0]);
  const Elements &b = readTerms(*in[1], reads, options, storage[1]);
  Sizes rhs = shapeOf(op.getRhs());
  int64_t batches = product(rhs.drop_back(2)), depth = rhs[rhs.size() - 2], columns = rhs.back();
  int64_t rows = sizeOf(op.getLhs()) / batches / depth;
  for (int64_t i = 0; i < batches; ++i)
    addProduct(&a[i * rows * depth], &b[i * depth * columns], &result[i * rows * columns], rows,
               depth, columns);
  return result;
}

static Elements evaluateExactly(Operation *any, Operands in, const InterpreterOptions &options) {
  if (any->hasTrait<Pointwise>())
    return pointwise(any, in);
  int64_t size = sizeOf(any->getResult(0));
  return llvm::TypeSwitch<Operation *, Elements>(any)
      .Case(constant)
      .Case(iota)
      .Case([&](RandomOp) { return random(size, in[0]->front(), in[1]->front()); })
      .Case([&](BroadcastOp op) { return broadcast(op, *in[0]); })
      .Case([&](ReshapeOp) { return *in[0]; })
      .Case([&](TransposeOp op) { return transpose(op, *in[0]); })
      .Case([&](SliceOp op) { return slice(op, *in[0], static_cast<double>(op.getStart())); })
      .Case([&](DynamicSliceOp op) { return slice(op, *in[0], in[1]->front()); })
      .Case([&](PadOp op) {
        return place(op, Elements(size), op.getInput(), *in[0], static_cast<double>(op.getStart()));
      })
      .Case([&](UpdateOp op) { return place(op, *in[0], op.getPart(), *in[1], in[2]->front()); })
      .Case([&](ConcatOp op) { return concat(op, in); })
      .Case([&](GatherOp op) {
        Elements rows(size);
        walkRows(op.getTable(), *in[1], [&](int64_t i, int64_t at) { rows[i] = (*in[0])[at]; });
        return rows;
      })
      .Case([&](ScatterAddOp op) {
        // The op adds in order, as np.add.at does, so one row may get a long run of terms.
        Sums table(*in[0], options, 8192);
        walkRows(op.getTable(), *in[1], [&](int64_t i, int64_t at) { table.add(at, (*in[2])[i]); });
        return table.finish();
      })
      .Case([&](TakeOp op) {
        Elements taken(size);
        walkIndices(op, *in[1], [&](int64_t i, int64_t at) { taken[i] = (*in[0])[at]; });
        return taken;
      })
      .Case([&](ScatterOp op) { return scatter(op, in, options); })
      .Case([&](TopkOp op) { return topk(op, *in[0]); })
      .Case([&](ReduceOp op) { return reduce(op, *in[0], options); })
      .Case([&](PartialSumOp op) { return partialSum(op, *in[0]); })
      .Case([&](MatmulOp op) { return matmul(op, in, options); })
      .Case([&](PackOp op) {
        Elements panels(size), storage;
        const Elements &x = readTerms(*in[0], op.getReads(), options, storage);
        walkPanels(op.getInput(), op.getResult(),
                   [&](int64_t i, int64_t at) { panels[at] = x[i]; });
        return panels;
      })
      .Case([&](UnpackOp op) {
        Elements matrix(size);
        walkPanels(op.getResult(), op.getInput(),
                   [&](int64_t i, int64_t at) { matrix[i] = (*in[0])[at]; });
        return matrix;
      })
      .Case([&](UnpackBytesOp op) { return unpackBytes(op, *in[0]); })
      .Case([&](RoundRowsOp op) { return roundRows(op, *in[0], options); })
      .Case([&](CacheWriteOp op) { return writeCache(op, in); })
      .DefaultUnreachable("not an op that evaluates on its own");
}

Elements evaluate(Operation *op, Operands operands, const InterpreterOptions &options) {
  Elements result = evaluateExactly(op, operands, options);
  if (!typeOf(op->getResult(0)).getElementType().isF32())
    return result;
  if (options.noiseSeed) {
    // The exact exp(0) of a softmax over one class is not exact where a compile drops the maximum.
    bool isExp = isa<ExpOp>(op);
    // Where even f64 overflows, the exact run is not exact. Some runs mark all that follows.
    bool marksOverflow = isExp && options.noiseSeed % 3 == 0;
    for (double &x : result)
      if (x != static_cast<float>(x) || isExp)
        x = marksOverflow && std::isinf(x) ? NAN : perturb(x, F32Noise, options.noiseSeed);
  } else if (options.roundsF32) {
    llvm::transform(result, result.begin(), roundToF32);
  }
  return result;
}

} // namespace nc
