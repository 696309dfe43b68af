// What a model family defines. Entries.cpp makes the five entries out of it.
#pragma once

#include "frontend/Tracer.h"
#include "models/Initializers.h"
#include "models/Models.h"

namespace nc {

/// Lets a config be passed to `trace::call`.
inline std::string settingKey(const Config &config) { return config.toJson(); }

namespace trace {

/// A config key with its type, default and range.
struct Key {
  enum class Type { Flag, Integer, Number, Text };

  static Key flag(llvm::StringRef name, bool initial);
  static Key integer(llvm::StringRef name, std::optional<int64_t> initial, int64_t low,
                     int64_t high);
  static Key number(llvm::StringRef name, std::optional<double> initial, double low = 0,
                    double high = 1e30);
  /// Any text, where `choices` is empty.
  static Key text(llvm::StringRef name, llvm::StringRef initial,
                  std::vector<llvm::StringRef> choices = {});

  /// A key whose default is null takes null already.
  Key orNull() const;
  Key withClass(KeyClass changed) const;
  /// Makes the key a run-time argument of `train_step`.
  Key tunable() const { return withClass(KeyClass::Hyperparameter); }

  llvm::StringRef name;
  Type type;
  Config::Value initial;
  bool nullable = false;
  double low = 0, high = 0;
  std::vector<llvm::StringRef> choices;
  KeyClass keyClass = KeyClass::Architecture;
};

// Bounds that the families share.
constexpr int64_t MaxLayers = 1024, MaxWidth = 1 << 20, MaxLength = 1 << 24,
                  MaxVocabulary = 1 << 24;
constexpr int64_t MaxSteps = 1'000'000'000;
/// The least value of a key that must stay above 0 in f32.
constexpr double Tiny = 1e-30;
/// The greatest value of a key that must stay below 1 in f32.
constexpr double BelowOne = 0.9999999;

/// `dtype`, `batch_size` and `micro_batch_size`, followed by `own`.
std::vector<Key> withCommonKeys(int64_t batchSize, std::vector<Key> own);

/// `own`, followed by `mask_documents` and `bos_token_id`.
std::vector<Key> withDocumentKeys(std::vector<Key> own);
llvm::Error checkDocumentKeys(const Config &config);
/// What `findDocuments` gives under `mask_documents`, and otherwise nothing.
Scope documentsOf(const Config &config, Tensor tokens);

/// An error unless the key `whole` is a multiple of the key `part`.
llvm::Error checkMultiple(const Config &config, llvm::StringRef whole, llvm::StringRef part);
/// Checks that the keys give whole groups of heads of an even size, as RoPE needs.
llvm::Error checkRotaryHeads(const Config &config, llvm::StringRef width, llvm::StringRef heads,
                             llvm::StringRef keyHeads);

struct Parameter {
  std::string name;
  Shape shape;
  Initializer initial;
};

/// The metrics that every optimizer reports. The first has a prefix so that results which are fed
/// to the next step by name leave the hyperparameter `learning_rate` alone.
constexpr const char *RateMetric = "metric.learning_rate", *NormMetric = "grad_norm";

/// What an optimizer sees of `train_step`. State and hyperparameters become arguments as it asks
/// for them.
class Step {
public:
  Step(const Config &config, Entry &entry, Scope parameters, Scope gradients, Tensor index)
      : parameters(std::move(parameters)), gradients(std::move(gradients)), index(index),
        config(config), entry(entry) {}

  /// The run-time value of a tunable key, as an f32.
  Tensor operator[](const Name &key);
  Tensor state(const Name &name, Sizes shape) { return entry.state(name, shape); }
  /// Gives a parameter or a state its next value.
  void replace(const Name &name, Tensor value) { entry.result(name, value); }
  /// Adds a result of rank 0, which `ncc train` logs.
  void report(const Name &name, Tensor value) { reported.add(name, value); }
  const Scope &metrics() const { return reported; }

  const Scope parameters, gradients;
  /// How many steps came before this one, as an f32.
  const Tensor index;

private:
  const Config &config;
  Entry &entry;
  Scope hyperparameters, reported;
};

/// A preset's values, where they differ from the family's defaults.
using Overrides = std::vector<std::pair<llvm::StringRef, Config::Value>>;

/// The keys that a Config has.
class Schema {
public:
  Schema(llvm::StringRef name, std::vector<Key> keys) : name(name), keys(std::move(keys)) {}
  virtual ~Schema() = default;

  /// Checks the keys against each other; each is within its own range already.
  virtual llvm::Error validate(const Config &) const { return llvm::Error::success(); }

  const llvm::StringRef name;
  const std::vector<Key> keys;
};

class Family : public Schema {
public:
  /// `keys` must hold the common ones, `vocab_size`, and `lengthKey` for the tokens in a row.
  Family(llvm::StringRef name, llvm::StringRef lengthKey, std::vector<Key> keys)
      : Schema(name, std::move(keys)), lengthKey(lengthKey) {}

  /// For help texts, so a name may be a pattern.
  virtual std::vector<std::string> presetNames() const = 0;
  virtual std::optional<Overrides> preset(llvm::StringRef name) const = 0;

  virtual std::vector<Parameter> parameters(const Config &config) const = 0;
  /// `[batch, time]` tokens give `[batch, time, vocab_size]` logits.
  virtual Tensor logits(const Config &config, const Scope &weights, Tensor tokens) const = 0;
  /// Replaces every parameter, and every state that it declares.
  virtual void update(const Config &config, Step &step) const = 0;

  const llvm::StringRef lengthKey;
};

/// Every family. A new one needs a line in Families.cpp.
llvm::ArrayRef<const Family *> families();

} // namespace trace
} // namespace nc
