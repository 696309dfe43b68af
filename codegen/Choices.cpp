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
  decisions.push_back({{key.str(), value}});
  for (int64_t other : valid.around(value))
    decisions.back().others.emplace_back(other);
  return value;
}

StringRef Choices::word(StringRef key, Words valid, llvm::function_ref<StringRef()> pick) {
  Attribute wanted = lookup(key);
  auto text = dyn_cast_or_null<StringAttr>(wanted);
  bool obeyed = text && llvm::is_contained(valid, text.getValue());
  if (wanted && !obeyed)
    reject(key, anyOf(valid), wanted);
  StringRef value = obeyed ? text.getValue() : pick();
  decisions.push_back({{key.str(), value.str()}});
  for (StringRef other : valid)
    if (other != value)
      decisions.back().others.emplace_back(other.str());
  return value;
}

bool Choices::flag(StringRef key, bool possible, llvm::function_ref<bool()> pick,
                   const Twine &condition) {
  auto wanted = dyn_cast_or_null<StringAttr>(lookup(key));
  if (wanted && wanted.getValue() == "true" && !condition.isTriviallyEmpty())
    require(possible, key + " can be true only if " + condition);
  static constexpr StringRef Both[] = {"false", "true"};
  return word(key, Words(Both, possible ? 2 : 1), [&] { return Both[possible && pick()]; }) ==
         "true";
}

ScheduleAttr Choices::scheduleFrom(ArrayRef<Setting> settings) const {
  Builder builder(context);
  SmallVector<NamedAttribute> attributes;
  for (const auto &[key, value] : settings.drop_front()) {
    if (const auto *word = std::get_if<std::string>(&value))
      attributes.emplace_back(key, builder.getStringAttr(*word));
    else
      attributes.emplace_back(key, builder.getI64IntegerAttr(std::get<int64_t>(value)));
  }
  return ScheduleAttr::get(
      context, builder.getStringAttr(std::get<std::string>(settings.front().second)), attributes);
}

ScheduleAttr Choices::schedule() const {
  return scheduleFrom(llvm::map_to_vector(decisions, std::mem_fn(&Decision::setting)));
}

std::string Choices::brokenRule() const {
  if (!broken.empty() || !given)
    return broken;
  SmallVector<StringRef> keys;
  for (const Decision &decision : llvm::drop_begin(decisions))
    keys.push_back(decision.setting.first);
  for (NamedAttribute setting : given.getSettings())
    if (!llvm::is_contained(keys, setting.getName().getValue()))
      return llvm::formatv("{0} has no setting {1}; it has {2}", given.getKind().getValue(),
                           setting.getName().getValue(),
                           keys.empty() ? "none" : llvm::join(keys, ", "));
  return "";
}

std::string Choices::explanation() const { return llvm::join(reasons, "; "); }

SmallVector<ScheduleAttr> Choices::neighbours() const {
  SmallVector<ScheduleAttr> found;
  SmallVector<Setting> settings;
  for (const Decision &decision : decisions) {
    settings.push_back(decision.setting);
    for (const auto &other : decision.others) {
      settings.back().second = other;
      found.push_back(scheduleFrom(settings));
    }
    settings.back() = decision.setting;
  }
  return found;
}

} // namespace nc
