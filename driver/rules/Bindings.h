// What the variables of a pattern stand for.
#pragma once

#include "mlir/IR/Operation.h"

#include <variant>

namespace nc {

using Values = llvm::SmallVector<mlir::Value, 4>;
using Types = llvm::SmallVector<mlir::Type, 4>;
/// One alternative for each type of the PDL dialect, and a first for nothing.
using Entity = std::variant<std::monostate, mlir::Operation *, mlir::Value, mlir::Attribute,
                            mlir::Type, Values, Types>;

inline bool exists(const Entity &entity) { return entity.index() != 0; }

class Bindings {
public:
  void set(mlir::Value variable, Entity entity) { bound[variable] = std::move(entity); }

  /// What is bound, a literal, or what follows from those: the results of an op, or a range.
  Entity get(mlir::Value variable) const;

  /// Null while the variable is unbound.
  mlir::Operation *op(mlir::Value variable) const;

  /// The elements of values and ranges, or of types and ranges. Nothing if one is unknown.
  template <typename Element>
  std::optional<llvm::SmallVector<Element, 4>> flatten(mlir::ValueRange variables) const {
    llvm::SmallVector<Element, 4> elements;
    for (mlir::Value variable : variables) {
      Entity entity = get(variable);
      if (auto *element = std::get_if<Element>(&entity))
        elements.push_back(*element);
      else if (auto *range = std::get_if<llvm::SmallVector<Element, 4>>(&entity))
        elements.append(*range);
      else
        return std::nullopt;
    }
    return elements;
  }

private:
  llvm::DenseMap<mlir::Value, Entity> bound;
};

} // namespace nc
