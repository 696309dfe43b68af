// The decisions that make up a kernel's schedule.
//
// A back end states each decision once: its name, the values that are valid, and how it would pick.
//
//   int64_t rows = choices.number("block_rows", Domain::multiples(48, 4096), [&] { return best();
//   });
//
// That one function then serves everybody:
//
//   caller              gives                          and takes
//   nc-schedule         nothing, or a user's edit      the whole schedule, or the rule it breaks
//   code generation     the whole schedule             the values; nothing is picked
//   ncc tune            a schedule with one change     the same, and what else could change
#pragma once

#include "dialect/ir/Schedule.h"

#include <variant>

namespace nc {

/// The valid values of an integer setting.
class Domain {
public:
  static Domain between(int64_t least, int64_t most) { return {least, most, 1, {}}; }
  /// The multiples of `step` from `step` to `most`.
  static Domain multiples(int64_t step, int64_t most) { return {step, most, step, {}}; }
  static Domain oneOf(llvm::ArrayRef<int64_t> values) { return {0, 0, 1, values}; }

  bool contains(int64_t value) const;
  /// Such as "a multiple of 16 from 16 to 512".
  std::string describe() const;
  /// A few other values that are worth timing, the nearest first.
  llvm::SmallVector<int64_t> around(int64_t value) const;

private:
  Domain(int64_t least, int64_t most, int64_t step, llvm::ArrayRef<int64_t> listed)
      : least(least), most(most), step(step), listed(listed) {}

  int64_t least, most, step;
  llvm::SmallVector<int64_t> listed;
};

/// A setting that is given and valid is obeyed. Any other is picked, so the caller can always go
/// on. Only `schedule` and `neighbours` touch the context, so kernels may be built side by side.
class Choices {
public:
  using Words = llvm::ArrayRef<llvm::StringRef>;

  /// `given` may be null, or lack settings.
  Choices(mlir::MLIRContext *context, ScheduleAttr given) : context(context), given(given) {}
  /// Starts from the kernel's own schedule.
  explicit Choices(mlir::func::FuncOp kernel) : Choices(kernel.getContext(), scheduleOf(kernel)) {}

  /// The algorithm, which is the first decision.
  llvm::StringRef kind(Words valid, llvm::function_ref<llvm::StringRef()> pick);
  llvm::StringRef kind(llvm::StringRef only) {
    return kind(only, [&] { return only; });
  }
  int64_t number(llvm::StringRef key, const Domain &valid, llvm::function_ref<int64_t()> pick);
  llvm::StringRef word(llvm::StringRef key, Words valid,
                       llvm::function_ref<llvm::StringRef()> pick);
  /// May be true only where it is `possible`. For the error, `condition` says when that is.
  bool flag(llvm::StringRef key, bool possible, llvm::function_ref<bool()> pick,
            const llvm::Twine &condition = {});

  /// A rule over several settings, such as "the stages must fit in 48 KiB, but take 64".
  bool require(bool holds, const llvm::Twine &rule);
  /// Says why something was picked, for the remark. Call it from a `pick`.
  void because(const llvm::Twine &reason) { reasons.push_back(reason.str()); }

  // Once all is decided.

  ScheduleAttr schedule() const;
  /// The first rule that the given schedule breaks; empty if there is none.
  std::string brokenRule() const;
  std::string explanation() const;
  /// Schedules that differ in one decision, and leave the later ones to be picked again.
  llvm::SmallVector<ScheduleAttr> neighbours() const;

private:
  using Setting = std::pair<std::string, std::variant<int64_t, std::string>>;
  struct Decision {
    /// The kind's name is "kind".
    Setting setting;
    llvm::SmallVector<Setting::second_type, 0> others;
  };

  mlir::Attribute lookup(llvm::StringRef key) const;
  void reject(llvm::StringRef key, const llvm::Twine &rule, mlir::Attribute value);
  ScheduleAttr scheduleFrom(llvm::ArrayRef<Setting> settings) const;

  mlir::MLIRContext *context;
  ScheduleAttr given;
  std::vector<Decision> decisions;
  std::vector<std::string> reasons;
  std::string broken;
};

/// Makes all decisions for one kernel of a module.
using Scheduler = std::function<void(mlir::func::FuncOp, Choices &)>;

} // namespace nc
