// Traces C++ functions over tensors to the entries and private functions of a module.
#pragma once

#include "frontend/Tensor.h"

#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

#include <array>
#include <bit>
#include <string>
#include <tuple>

namespace nc::trace {

/// Runs `body`, which calls `entry` for each public function, and verifies the module. A mistake in
/// the traced code gives an error that begins with its source location.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>> traceModule(mlir::MLIRContext &context,
                                                              llvm::function_ref<void()> body);

/// The same, for a verified module that has functions already.
llvm::Error extendModule(mlir::ModuleOp module, llvm::function_ref<void()> body);

/// A name that knows where it was written.
struct Name {
  Name(const char *text, Here here = {}) : text(text), here(here) {}
  Name(std::string text, Here here = {}) : text(std::move(text)), here(here) {}

  std::string text;
  Here here;
};

/// Tensors under dotted names, in the order in which they were added.
class Scope {
public:
  void add(const Name &name, Tensor tensor);
  Tensor operator[](const Name &name) const;
  bool has(llvm::StringRef name) const { return positions.contains(name); }
  /// The tensors whose names begin with `prefix` and a dot, under the rest of their names.
  Scope in(const std::string &prefix) const;

  auto begin() const { return members.begin(); }
  auto end() const { return members.end(); }

private:
  std::vector<std::pair<std::string, Tensor>> members;
  llvm::StringMap<size_t> positions;
};

/// Declares the arguments and results of a public function, in any order.
class Entry {
public:
  explicit Entry(mlir::Block &body) : body(body) {}

  Tensor parameter(const Name &name, Sizes shape);
  /// Zero unless the caller gives it.
  Tensor state(const Name &name, Sizes shape, Element element = Element::F32);
  /// Of rank 0.
  Tensor hyperparameter(const Name &name, double initial, Element element = Element::F32);
  /// An input of rank 0 that the caller may leave out.
  Tensor option(const Name &name, double initial, Element element);
  /// An input whose first axis is the batch.
  Tensor batch(const Name &name, Sizes shape, Element element = Element::F32);
  /// An i32 input of `[batch, time]` whose values must lie in [low, high).
  Tensor sequences(const Name &name, Sizes shape, int64_t low, int64_t high);
  /// An f32 input of `[batch, time]` that the caller may leave out.
  Tensor optionalSequences(const Name &name, Sizes shape, double initial);
  /// An argument with the attributes of another function's.
  Tensor described(const Name &name, mlir::RankedTensorType type, mlir::NamedAttrList given);

  /// A result that is named like a parameter or a state replaces it.
  void result(const Name &name, Tensor value) { results.add(name, value); }

private:
  friend void entry(const Name &name, llvm::function_ref<void(Entry &)> body);
  Tensor argument(const Name &name, llvm::StringRef role, Sizes shape, Element element);

  mlir::Block &body;
  Scope arguments, results;
  std::vector<mlir::NamedAttrList> attributes;
};

/// Adds a public function to the module.
void entry(const Name &name, llvm::function_ref<void(Entry &)> body);

/// What tells one value of a setting from another. Overload it to pass other types to `call`.
template <typename Number>
  requires std::is_arithmetic_v<Number> || std::is_enum_v<Number>
std::string settingKey(Number number) {
  auto bytes = std::bit_cast<std::array<char, sizeof number>>(number);
  return {bytes.begin(), bytes.end()};
}
template <typename T> std::string settingKey(const std::optional<T> &setting) {
  return setting ? settingKey(*setting) : "";
}

/// The machinery behind `call` and `differentiate`.
class Call {
public:
  template <typename Result, typename... Parameters, typename... Arguments>
  Call(const Name &name, Result (*body)(Parameters...), const Arguments &...arguments)
      : here(name.here), key(settingKey(reinterpret_cast<uintptr_t>(body)) + name.text) {
    (add(arguments), ...);
    findOrTrace(name.text, [&](mlir::ValueRange inner) {
      // Braces evaluate from left to right.
      std::tuple<decltype(take(arguments, inner))...> taken{take(arguments, inner)...};
      return Tensors{std::apply(body, taken)};
    });
  }

  Tensors results() const;
  /// The results, and the first one's gradient by each tensor that was passed in a Scope, or by
  /// those of them whose names `wanted` picks.
  std::pair<Tensors, Scope>
  resultsAndGradients(llvm::function_ref<bool(llvm::StringRef)> wanted = {}) const;

private:
  void add(Tensor tensor);
  void add(const Scope &scope);
  template <typename T> void add(const T &setting) { addToKey(settingKey(setting)); }
  void addToKey(llvm::StringRef part);

  static Tensor take(Tensor, mlir::ValueRange &inner);
  static Scope take(const Scope &scope, mlir::ValueRange &inner);
  template <typename T> static const T &take(const T &setting, mlir::ValueRange &) {
    return setting;
  }

  void findOrTrace(const std::string &name, llvm::function_ref<Tensors(mlir::ValueRange)> body);

  Here here;
  std::string key;
  llvm::SmallVector<mlir::Value> operands;
  std::vector<std::string> names; // Of the operands; empty for those outside a Scope.
  mlir::func::FuncOp function;
};

/// Calls `body`, which returns a Tensor or Tensors, as a private function. Tensors and Scopes
/// become operands, and the other arguments are settings. `body` is traced once for each distinct
/// list of operand types and settings, which is why it cannot be a lambda that captures.
template <typename Result, typename... Parameters>
Result call(const Name &name, Result (*body)(Parameters...),
            const std::remove_cvref_t<Parameters> &...arguments) {
  Tensors results = Call(name, body, arguments...).results();
  if constexpr (std::is_same_v<Result, Tensor>)
    return results.front();
  else
    return results;
}

/// Calls a function that the module has already.
Tensors call(mlir::func::FuncOp function, llvm::ArrayRef<Tensor> operands, Here here = {});

/// Like `call`, through `nc.grad`: also gives the gradient of the first result, an f32 of rank 0,
/// by each tensor that is passed in a Scope.
template <typename Result, typename... Parameters>
std::pair<Tensors, Scope> differentiate(const Name &name, Result (*body)(Parameters...),
                                        const std::remove_cvref_t<Parameters> &...arguments) {
  return Call(name, body, arguments...).resultsAndGradients();
}

} // namespace nc::trace
