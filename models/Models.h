// The built-in model families as the driver sees them: presets, configs and tracing.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/Error.h"

#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace nc {

namespace trace {
class Family;
class Schema;
} // namespace trace

/// How late a config key can be set.
enum class KeyClass {
  Architecture,  ///< Only before tracing.
  Compile,       ///< Also on a module: batch_size, micro_batch_size and dtype.
  Hyperparameter ///< Also on an artifact: it is the default of the argument of that name.
};

/// A value for every key of one model family. Errors are one line, with no file name or prefix.
class Config {
public:
  /// `std::monostate` is JSON's null.
  using Value = std::variant<std::monostate, bool, int64_t, double, std::string>;

  /// Larger config files are refused.
  static constexpr size_t MaxFileBytes = 1 << 16;

  static llvm::Expected<Config> fromPreset(llvm::StringRef name);
  /// Reads one flat JSON object. Keys that it leaves out take the family's defaults.
  static llvm::Expected<Config> fromJson(llvm::StringRef text);
  /// Reads a module's `nc.config`.
  static llvm::Expected<Config> fromAttribute(mlir::DictionaryAttr attribute);

  /// Applies one `KEY=VALUE`, checking the value's type and range.
  llvm::Error set(llvm::StringRef assignment);
  /// Checks the keys against each other. Call it after the last `set`.
  llvm::Error validate() const;

  /// For an unknown key, an error that suggests the nearest known one.
  llvm::Expected<KeyClass> classOf(llvm::StringRef key) const;

  /// Every key, `model` first, as indented JSON that `fromJson` reads back.
  std::string toJson() const;
  /// Every key, as a unit (for null), bool, i64, f64 or string attribute.
  mlir::DictionaryAttr toAttribute(mlir::MLIRContext &context) const;

  // These take a key of the family, of the type that it declares. `number` takes integers too.
  const Value &get(llvm::StringRef key) const;
  bool isNull(llvm::StringRef key) const { return get(key).index() == 0; }
  bool flag(llvm::StringRef key) const { return std::get<bool>(get(key)); }
  int64_t integer(llvm::StringRef key) const { return std::get<int64_t>(get(key)); }
  llvm::StringRef text(llvm::StringRef key) const { return std::get<std::string>(get(key)); }
  double number(llvm::StringRef key) const;

  /// The defaults.
  explicit Config(const trace::Schema &schema);
  /// Only for a config that a preset, JSON or an attribute gave.
  const trace::Family &family() const;
  /// Sets one key, checking the value's type and range.
  llvm::Error set(llvm::StringRef key, Value value);
  llvm::Error setFromAttribute(llvm::StringRef key, mlir::Attribute value);

private:
  const trace::Schema *owner;
  std::vector<Value> values; // In the order of the family's keys.
};

/// Whether `name` is spelt like a preset. `Config::fromPreset` may still refuse it, as with `d0`.
bool isPreset(llvm::StringRef name);
/// For help and error texts: `nano`, `small`, ..., `d<depth>`.
std::vector<std::string> presetNames();

/// init, forward, loss, grad and train_step.
llvm::ArrayRef<llvm::StringRef> entryNames();

/// Validates `config` and traces it to a verified module with the given entries, or with all of
/// them where `entries` is empty. Loads the nc dialect. The module holds `dtype` and
/// `micro_batch_size` only in its `nc.config`: passes apply them.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
traceModel(mlir::MLIRContext &context, const Config &config,
           llvm::ArrayRef<std::string> entries = {});

} // namespace nc
