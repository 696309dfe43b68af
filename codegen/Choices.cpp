#include "codegen/Choices.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace nc {

constexpr llvm::StringLiteral KindKey = "kind";

template <typename Range> static std::string anyOf(const Range &values) {
  return llvm::formatv("{0}{1}", values.size() > 1 ? "one of " : "",
                       llvm::make_range(values.begin(), values.end()));
}

bool Domain::contains(int64_t value) const {
  return listed.empty() ? value >= least && value <= most && value % step == 0
                        : llvm::is_contained(listed, value);
}

std::string Domain::describe() const {
  if (!listed.empty())
    return anyOf(listed);
  if (most - least < step)
    return std::to_string(least);
  std::string range = llvm::formatv("from {0} to {1}", least, most / step * step);
  return step == 1 ? range : "a multiple of " + std::to_string(step) + " " + range;
}

SmallVector<int64_t> Domain::around(int64_t value) const {
  SmallVector<int64_t> others = listed;
  if (listed.empty())
    for (int64_t sixths : {3, 4, 9, 12})
      others.push_back(std::clamp(roundUp(value * sixths / 6, step), least, most / step * step));
  llvm::sort(others, [&](int64_t a, int64_t b) {
    return std::pair(std::abs(a - value), a) < std::pair(std::abs(b - value), b);
  });
  others.erase(llvm::unique(others), others.end());
  llvm::erase(others, value);
  return others;
}

Attribute Choices::lookup(StringRef key) const {
  if (!given)
    return nullptr;
  return key == KindKey ? given.getKind() : given.lookup(key);
}

void Choices::reject(StringRef key, const Twine &rule, Attribute value) {
  auto word = dyn_cast<StringAttr>(value);
  std::string text = word ? word.str() : std::to_string(cast<IntegerAttr>(value).getInt());
  require(false, key + " must be " + rule + ", but is " + text);
}

bool Choices::require(bool holds, const Twine &rule) {
  if (!holds && broken.empty())
    broken = rule.str();
  return holds;
}

StringRef Choices::kind(Words valid, llvm::function_ref<StringRef()> pick) {
  return word(KindKey, valid, pick);
}

int64_t Choices::number(StringRef key, const Domain &valid, llvm::function_ref<int64_t()> pick) {
  Attribute wanted = lookup(key);
  auto integer = dyn_cast_or_null<IntegerAttr>(wanted);
  bool obeyed = integer && valid.contains(integer.getInt());
  if (wanted && !obeyed)
    reject(key, valid.describe(), wanted);
  int64_t value = obeyed ? integer.getInt() : pick();
  decisions.push_back({builder.getNamedAttr(key, builder.getI64IntegerAttr(value))});
  for (int64_t other : valid.around(value))
    decisions.back().others.push_back(builder.getI64IntegerAttr(other));
  return value;
}

StringRef Choices::word(StringRef key, Words valid, llvm::function_ref<StringRef()> pick) {
  Attribute wanted = lookup(key);
  auto value = dyn_cast_or_null<StringAttr>(wanted);
  if (!value || !llvm::is_contained(valid, value.getValue())) {
    if (wanted)
      reject(key, anyOf(valid), wanted);
    value = builder.getStringAttr(pick());
  }
  decisions.push_back({builder.getNamedAttr(key, value)});
  for (StringRef other : valid)
    if (other != value.getValue())
      decisions.back().others.push_back(builder.getStringAttr(other));
  return value.getValue();
}

bool Choices::flag(StringRef key, bool possible, llvm::function_ref<bool()> pick) {
  static constexpr StringRef Both[] = {"false", "true"};
  return word(key, Words(Both, possible ? 2 : 1), [&] { return Both[possible && pick()]; }) ==
         "true";
}

ScheduleAttr Choices::scheduleFrom(ArrayRef<NamedAttribute> settings) const {
  return ScheduleAttr::get(builder.getContext(), cast<StringAttr>(settings.front().getValue()),
                           settings.drop_front());
}

ScheduleAttr Choices::schedule() const {
  return scheduleFrom(llvm::map_to_vector(decisions, std::mem_fn(&Decision::setting)));
}

std::string Choices::brokenRule() const {
  if (!broken.empty() || !given)
    return broken;
  ScheduleAttr whole = schedule();
  for (NamedAttribute setting : given.getSettings()) {
    if (whole.lookup(setting.getName()))
      continue;
    auto keys = llvm::map_to_vector(whole.getSettings(),
                                    [](NamedAttribute own) { return own.getName().getValue(); });
    return llvm::formatv("{0} has no setting {1}; it has {2}", whole.getKind().getValue(),
                         setting.getName().getValue(),
                         keys.empty() ? "none" : llvm::join(keys, ", "));
  }
  return "";
}

std::string Choices::explanation() const { return llvm::join(reasons, "; "); }

SmallVector<ScheduleAttr> Choices::neighbours() const {
  SmallVector<ScheduleAttr> found;
  SmallVector<NamedAttribute> settings;
  for (const Decision &decision : decisions) {
    settings.push_back(decision.setting);
    for (Attribute other : decision.others) {
      settings.back().setValue(other);
      found.push_back(scheduleFrom(settings));
    }
    settings.back() = decision.setting;
  }
  return found;
}

} // namespace nc
