#include "codegen/emit/Polynomial.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>
#include <numbers>

namespace nc {

static Polynomial interpolate(llvm::function_ref<double(double)> f, double low, double high,
                              int terms) {
  Polynomial points;
  Polynomial differences;
  for (int i = 0; i < terms; ++i) {
    double unit = std::cos(std::numbers::pi * (i + 0.5) / terms);
    points.push_back((low + high) / 2 + unit * (high - low) / 2);
    differences.push_back(f(points.back()));
  }
  for (int order = 1; order < terms; ++order)
    for (int i = terms - 1; i >= order; --i)
      differences[i] = (differences[i] - differences[i - 1]) / (points[i] - points[i - order]);
  // Multiplies Newton's form out, from its innermost factor.
  Polynomial result(terms, 0.0);
  for (int i = terms - 1; i >= 0; --i) {
    for (int power = terms - 1; power > 0; --power)
      result[power] = result[power - 1] - points[i] * result[power];
    result[0] = differences[i] - points[i] * result[0];
  }
  return result;
}

Polynomial fitPolynomial(llvm::function_ref<double(double)> f, double low, double high,
                         int maxTerms, double tolerance) {
  constexpr int Samples = 64;
  for (int terms = 1; terms <= maxTerms; ++terms) {
    Polynomial candidate = interpolate(f, low, high, terms);
    bool fits = true;
    for (int i = 0; i <= Samples && fits; ++i) {
      double x = low + (high - low) * i / Samples;
      double sum = 0;
      for (double coefficient : llvm::reverse(candidate))
        sum = sum * x + coefficient;
      fits = std::abs(sum / f(x) - 1) < tolerance;
    }
    if (fits)
      return candidate;
  }
  return {};
}

} // namespace nc
