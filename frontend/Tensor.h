// Tensors whose operators append primitives to the function that is being traced.
//
// Operands broadcast as in NumPy, and a number takes the element type of the tensor beside it.
// Tensors are never promoted. Negative axes count from the end. Each op gets the source location of
// its caller. All of this works only inside an entry: see Tracer.h.
#pragma once

#include "dialect/Ops.h"

#include <source_location>

namespace nc::trace {

using Sizes = llvm::ArrayRef<int64_t>;

/// As a defaulted last parameter, the place of the call.
struct Here : std::source_location {
  Here(std::source_location place = current()) : std::source_location(place) {}
};

enum class Element { F32, I32, Bool };

class Tensor {
public:
  explicit Tensor(mlir::Value value) : traced(value) {}

  mlir::Value value() const { return traced; }
  Sizes shape() const { return shapeOf(traced); }
  int64_t rank() const { return rankOf(traced); }
  int64_t dim(int64_t axis, Here here = {}) const;

private:
  mlir::Value traced;
};

using Tensors = llvm::SmallVector<Tensor, 4>;

/// A tensor or a number. Operators cannot have defaulted parameters, so this conversion is where
/// they learn their source location.
struct Operand {
  Operand(Tensor tensor, Here here = {}) : tensor(tensor), here(here) {}
  Operand(double number, Here here = {}) : number(number), here(here) {}

  std::optional<Tensor> tensor;
  double number = 0;
  Here here;
};

Tensor full(Sizes shape, double number, Element element = Element::F32, Here here = {});
/// Each element's position along `axis`.
Tensor iota(Sizes shape, int64_t axis, Element element = Element::I32, Here here = {});
/// Uniform in (0, 1). `seed` and `stream` are i32 of rank 0.
Tensor random(Sizes shape, Tensor seed, Tensor stream, Here here = {});

Tensor operator-(const Operand &x);
Tensor operator!(const Operand &x);
Tensor operator+(const Operand &a, const Operand &b);
Tensor operator-(const Operand &a, const Operand &b);
Tensor operator*(const Operand &a, const Operand &b);
Tensor operator/(const Operand &a, const Operand &b);
Tensor operator&(const Operand &a, const Operand &b);
Tensor operator|(const Operand &a, const Operand &b);
Tensor operator==(const Operand &a, const Operand &b);
Tensor operator!=(const Operand &a, const Operand &b);
Tensor operator<(const Operand &a, const Operand &b);
Tensor operator<=(const Operand &a, const Operand &b);
Tensor operator>(const Operand &a, const Operand &b);
Tensor operator>=(const Operand &a, const Operand &b);
Tensor max(const Operand &a, const Operand &b);
Tensor min(const Operand &a, const Operand &b);
Tensor pow(const Operand &a, const Operand &b);
Tensor select(Tensor condition, const Operand &onTrue, const Operand &onFalse, Here here = {});
Tensor convert(Tensor x, Element element, Here here = {});

Tensor abs(Tensor x, Here here = {});
Tensor exp(Tensor x, Here here = {});
Tensor log(Tensor x, Here here = {});
Tensor tanh(Tensor x, Here here = {});
Tensor sigmoid(Tensor x, Here here = {});
Tensor erf(Tensor x, Here here = {});
Tensor sqrt(Tensor x, Here here = {});
Tensor rsqrt(Tensor x, Here here = {});
Tensor sin(Tensor x, Here here = {});
Tensor cos(Tensor x, Here here = {});
Tensor floor(Tensor x, Here here = {});
/// Ties go to the even neighbour.
Tensor round(Tensor x, Here here = {});
Tensor stopGradient(Tensor x, Here here = {});

/// Axis i of `x` becomes axis `axes[i]` of the result.
Tensor broadcast(Tensor x, Sizes shape, Sizes axes, Here here = {});
/// Repeats `x` along the trailing axes that `like` has beyond it, as after a reduction over those.
Tensor spread(Tensor x, Tensor like, Here here = {});
/// One size may be -1, for whatever is left.
Tensor reshape(Tensor x, Sizes shape, Here here = {});
/// Axis i of the result is axis `order[i]` of `x`.
Tensor transpose(Tensor x, Sizes order, Here here = {});
/// Swaps the last two axes.
Tensor transpose(Tensor x, Here here = {});
Tensor slice(Tensor x, int64_t axis, int64_t start, int64_t length, Here here = {});
/// Places `x` from `start` on among zeros, in an axis of `length`.
Tensor pad(Tensor x, int64_t axis, int64_t start, int64_t length, Here here = {});
Tensor concat(llvm::ArrayRef<Tensor> parts, int64_t axis, Here here = {});
/// The rows of `table` that `ids` number.
Tensor gather(Tensor table, Tensor ids, Here here = {});

/// The result lacks `axis`.
Tensor sum(Tensor x, int64_t axis, Here here = {});
Tensor sumAll(Tensor x, Here here = {});
Tensor mean(Tensor x, int64_t axis, Here here = {});
Tensor maxOver(Tensor x, int64_t axis, Here here = {});
/// Each element plus all before it along `axis`.
Tensor cumsum(Tensor x, int64_t axis, Here here = {});
/// `[batch..., rows..., k]` times `[batch..., k, n]`.
Tensor matmul(Tensor a, Tensor b, Here here = {});

} // namespace nc::trace
