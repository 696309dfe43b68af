// Python's arithmetic, without Python.
#pragma once

#include <optional>
#include <string>

namespace nc {

/// These bound the size of each number too, and so the time.
constexpr size_t MaxExpressionBytes = 1000;
constexpr int MaxExpressionDepth = 100;

/// What Python prints for an expression of numbers, + - * / // and parentheses, once its commas are
/// dropped. Nothing for any other text, past the limits, or where Python would raise an error.
std::optional<std::string> evaluateArithmetic(std::string expression);

} // namespace nc
