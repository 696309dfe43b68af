#include "harness/serve/Arithmetic.h"

#include <charconv>
#include <cmath>
#include <fmt/core.h>
#include <gmpxx.h>
#include <variant>

namespace nc {
namespace {

struct NoValue : std::exception {};

void require(bool holds) {
  if (!holds)
    throw NoValue();
}

using Number = std::variant<mpz_class, double>;

/// The nearest double. GMP's own conversions round towards zero.
double nearestQuotient(const mpz_class &a, const mpz_class &b) {
  require(b != 0);
  auto bitsOf = [](const mpz_class &x) {
    return static_cast<int>(mpz_sizeinbase(x.get_mpz_t(), 2));
  };
  // The quotient gets 62 or 63 bits, of which the last says whether anything is left over.
  int shift = 62 - bitsOf(a) + bitsOf(b);
  mpz_class top = abs(a) << std::max(shift, 0), bottom = abs(b) << std::max(-shift, 0);
  uint64_t bits = mpz_class(top / bottom).get_ui() | (top % bottom != 0 ? 1 : 0);
  auto size = static_cast<double>(std::ldexp(static_cast<long double>(bits), -shift));
  require(std::isfinite(size));
  return (a < 0) != (b < 0) ? -size : size;
}

double realOf(const Number &number) {
  const auto *whole = std::get_if<mpz_class>(&number);
  return whole ? nearestQuotient(*whole, 1) : std::get<double>(number);
}

/// It agrees with the exact remainder, so 1 // 0.1 is 9.
double floorOfQuotient(double a, double b) {
  double rest = std::fmod(a, b), quotient = (a - rest) / b;
  if (rest != 0 && (rest < 0) != (b < 0))
    quotient -= 1;
  if (quotient == 0)
    return std::copysign(0.0, a / b);
  double below = std::floor(quotient);
  return quotient - below > 0.5 ? below + 1 : below;
}

Number applyToIntegers(std::string_view op, const mpz_class &a, const mpz_class &b) {
  if (op == "/")
    return nearestQuotient(a, b);
  if (op != "//")
    return op == "+" ? mpz_class(a + b) : op == "-" ? mpz_class(a - b) : mpz_class(a * b);
  require(b != 0);
  mpz_class quotient;
  mpz_fdiv_q(quotient.get_mpz_t(), a.get_mpz_t(), b.get_mpz_t());
  return quotient;
}

Number applyOperator(std::string_view op, const Number &left, const Number &right) {
  if (std::holds_alternative<mpz_class>(left) && std::holds_alternative<mpz_class>(right))
    return applyToIntegers(op, std::get<mpz_class>(left), std::get<mpz_class>(right));
  double a = realOf(left), b = realOf(right);
  if (!op.starts_with('/'))
    return op == "+" ? a + b : op == "-" ? a - b : a * b;
  require(b != 0);
  return op == "/" ? a / b : floorOfQuotient(a, b);
}

class Parser {
public:
  explicit Parser(std::string_view text) : rest(text) {}

  Number whole() {
    Number value = sum(0);
    require(rest.empty());
    return value;
  }

private:
  /// The first of these that comes next, or nothing.
  std::string_view take(std::initializer_list<std::string_view> symbols) {
    rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size()));
    for (std::string_view symbol : symbols)
      if (rest.starts_with(symbol)) {
        rest.remove_prefix(symbol.size());
        return symbol;
      }
    return {};
  }

  Number sum(int depth) {
    Number value = product(depth);
    for (auto op = take({"+", "-"}); !op.empty(); op = take({"+", "-"}))
      value = applyOperator(op, value, product(depth));
    return value;
  }

  Number product(int depth) {
    Number value = factor(depth);
    for (auto op = take({"*", "//", "/"}); !op.empty(); op = take({"*", "//", "/"}))
      value = applyOperator(op, value, factor(depth));
    return value;
  }

  Number factor(int depth) {
    require(depth <= MaxExpressionDepth);
    std::string_view symbol = take({"+", "-", "("});
    if (symbol.empty())
      return literal();
    if (symbol != "(")
      return applyOperator("*", mpz_class(symbol == "-" ? -1 : 1), factor(depth + 1));
    Number value = sum(depth + 1);
    require(!take({")"}).empty());
    return value;
  }

  Number literal() {
    std::string digits(rest.substr(0, rest.find_first_not_of("0123456789.")));
    rest.remove_prefix(digits.size());
    require(!digits.empty());
    if (digits.find('.') == std::string::npos) {
      mpz_class value(digits, 10);
      require(digits[0] != '0' || value == 0);
      return value;
    }
    // Out of range, it is left as it is.
    double value = digits.find_first_not_of('0') < digits.find('.') ? INFINITY : 0;
    const char *end = digits.data() + digits.size();
    require(std::from_chars(digits.data(), end, value).ptr == end);
    return value;
  }

  std::string_view rest;
};

std::string spell(const Number &number) {
  if (const auto *whole = std::get_if<mpz_class>(&number))
    return whole->get_str();
  double value = std::get<double>(number);
  std::string text = std::isnan(value) ? "nan" : fmt::format("{}", value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

} // namespace

std::optional<std::string> evaluateArithmetic(std::string expression) {
  if (expression.size() > MaxExpressionBytes)
    return std::nullopt;
  std::erase(expression, ',');
  try {
    return spell(Parser(expression).whole());
  } catch (const NoValue &) {
    return std::nullopt;
  }
}

} // namespace nc
