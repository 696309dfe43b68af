// Reads, checks and writes configs.
#include "models/Family.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

#include <charconv>
#include <cmath>

using namespace llvm;

namespace nc {

using trace::families;
using trace::Family;
using trace::Key;

constexpr StringLiteral ModelKey = "model";

/// A user's text for a message: on one line, and short.
static std::string inQuotes(StringRef text) {
  constexpr size_t MaxShown = 48;
  std::string shown;
  raw_string_ostream stream(shown);
  printEscapedString(text.take_front(MaxShown), stream);
  return "'" + shown + (text.size() > MaxShown ? "...'" : "'");
}

/// The fewest digits that read back as the same number.
static std::string shortest(double number) {
  std::array<char, 32> digits{};
  if (number == std::trunc(number) && std::abs(number) < 1e15)
    return std::to_string(static_cast<int64_t>(number));
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr};
}

static std::string spell(const Config::Value &value) {
  if (const auto *flag = std::get_if<bool>(&value))
    return *flag ? "true" : "false";
  if (const auto *integer = std::get_if<int64_t>(&value))
    return std::to_string(*integer);
  if (const auto *number = std::get_if<double>(&value))
    return shortest(*number);
  if (const auto *text = std::get_if<std::string>(&value))
    return formatv("{0}", json::Value(json::fixUTF8(*text)));
  return "null";
}

static std::string alternatives(ArrayRef<StringRef> names) {
  if (names.size() == 1)
    return names.front().str();
  return join(names.drop_back(), ", ") + " or " + names.back().str();
}

//===--- Keys ---===//

static Expected<const Key *> findKey(const trace::Schema &family, StringRef name) {
  for (const Key &key : family.keys)
    if (key.name == name)
      return &key;
  std::string typed = name.take_front(64).lower();
  auto nearest = min_element(family.keys, [&](const Key &a, const Key &b) {
    auto distance = [&](const Key &key) {
      unsigned edits = key.name.edit_distance(typed);
      // A key that was cut short, like `warmup`, is nearer than its missing letters suggest.
      return typed.size() > 2 && key.name.contains(typed) ? std::min(edits, 2u) : edits;
    };
    return distance(a) < distance(b);
  });
  return createStringError(formatv("{0} has no key {1}; did you mean '{2}'?", family.name,
                                   inQuotes(name), nearest->name));
}

static Error refuse(const Key &key, const Config::Value &value, const Twine &rule) {
  const auto *text = std::get_if<std::string>(&value);
  return createStringError(key.name + " must be " + rule + ", not " +
                           (text ? "the text " + inQuotes(*text) : spell(value)));
}

/// `value` in the type of `key`, if it is one that the key takes.
static Expected<Config::Value> conform(const Key &key, Config::Value value) {
  if (key.nullable && std::holds_alternative<std::monostate>(value))
    return value;
  StringRef orNull = key.nullable ? " or null" : "";
  if (key.type == Key::Type::Flag) {
    if (!std::holds_alternative<bool>(value))
      return refuse(key, value, "true or false");
    return value;
  }
  if (key.type == Key::Type::Text) {
    const auto *text = std::get_if<std::string>(&value);
    if (!text || !(key.choices.empty() || is_contained(key.choices, *text)))
      return refuse(key, value, key.choices.empty() ? "text" : alternatives(key.choices));
    return value;
  }

  double number = NAN;
  if (const auto *integer = std::get_if<int64_t>(&value))
    number = static_cast<double>(*integer);
  else if (const auto *real = std::get_if<double>(&value))
    number = *real;
  bool whole = key.type == Key::Type::Integer;
  if (std::isnan(number) || (whole && number != std::trunc(number)))
    return refuse(key, value, (whole ? "a whole number" : "a number") + orNull);
  if (number <= 0 && key.low == trace::Tiny)
    return refuse(key, value, "above 0" + orNull);
  if (number >= 1 && key.high == trace::BelowOne)
    return refuse(key, value, "below 1");
  if (number < key.low)
    return refuse(key, value, "at least " + shortest(key.low) + orNull);
  if (number > key.high)
    return refuse(key, value, "at most " + shortest(key.high));
  return whole ? Config::Value(static_cast<int64_t>(number)) : number;
}

Config::Config(const trace::Schema &schema) : owner(&schema) {
  for (const Key &key : schema.keys)
    values.push_back(key.initial);
}

const Family &Config::family() const {
  return **find_if(families(), [&](const Family *family) { return family == owner; });
}

const Config::Value &Config::get(StringRef key) const {
  Expected<const Key *> found = findKey(*owner, key);
  if (!found)
    reportFatalInternalError(found.takeError());
  return values[*found - owner->keys.data()];
}

double Config::number(StringRef key) const {
  const auto *whole = std::get_if<int64_t>(&get(key));
  return whole ? static_cast<double>(*whole) : std::get<double>(get(key));
}

Expected<KeyClass> Config::classOf(StringRef key) const {
  if (key == ModelKey)
    return KeyClass::Architecture;
  Expected<const Key *> found = findKey(*owner, key);
  if (!found)
    return found.takeError();
  return (*found)->keyClass;
}

Error Config::set(StringRef key, Value value) {
  if (key == ModelKey)
    return createStringError(
        "model cannot be changed; start from a preset or config of that model");
  Expected<const Key *> found = findKey(*owner, key);
  if (!found)
    return found.takeError();
  return conform(**found, std::move(value)).moveInto(values[*found - owner->keys.data()]);
}

/// Reads a value from the command line, where text needs no quotes.
static Config::Value parseValue(StringRef text) {
  if (text.equals_insensitive("null") || text.equals_insensitive("none"))
    return {};
  if (text.equals_insensitive("true") || text.equals_insensitive("false"))
    return text.equals_insensitive("true");
  if (double number = 0; !text.empty() && to_float(text, number))
    return number;
  if (text.size() > 1 && text.starts_with('"') && text.ends_with('"'))
    text = text.drop_front().drop_back();
  return text.str();
}

Error Config::set(StringRef assignment) {
  if (!assignment.contains('='))
    return createStringError("expected KEY=VALUE, not " + inQuotes(assignment));
  auto [key, value] = assignment.split('=');
  return set(key.trim(), parseValue(value.trim()));
}

Error Config::validate() const { return owner->validate(*this); }

//===--- Whole configs ---===//

static Expected<Config> withOverrides(const Family &family, const trace::Overrides &overrides) {
  Config config(family);
  for (const auto &[key, value] : overrides)
    if (Error error = config.set(key, value))
      return error;
  return config;
}

/// A config from pairs of which one names the model.
static Expected<Config> fromPairs(trace::Overrides pairs) {
  std::string known =
      alternatives(map_to_vector(families(), [](const Family *family) { return family->name; }));
  auto model = find_if(pairs, [](const auto &pair) { return pair.first == ModelKey; });
  if (model == pairs.end())
    return createStringError("the key 'model' is missing; it must be " + known);
  Config::Value name = model->second;
  pairs.erase(model);
  for (const Family *family : families())
    if (name == Config::Value(family->name.str()))
      return withOverrides(*family, pairs);
  return refuse(Key::text(ModelKey, ""), name, known);
}

bool isPreset(StringRef name) {
  return any_of(families(), [&](const Family *family) { return family->preset(name); });
}

std::vector<std::string> presetNames() {
  std::vector<std::string> names;
  for (const Family *family : families())
    append_range(names, family->presetNames());
  return names;
}

Expected<Config> Config::fromPreset(StringRef name) {
  for (const Family *family : families())
    if (std::optional<trace::Overrides> overrides = family->preset(name))
      return withOverrides(*family, *overrides);
  return createStringError("there is no preset " + inQuotes(name) + "; the presets are " +
                           join(presetNames(), ", "));
}

/// How deep brackets nest outside strings. The JSON parser recurses, with no limit of its own.
static int nestingOf(StringRef text) {
  int depth = 0, deepest = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"')
      inString = !inString;
    else if (inString)
      i += text[i] == '\\';
    else if (text[i] == '{' || text[i] == '[')
      deepest = std::max(deepest, ++depth);
    else if (text[i] == '}' || text[i] == ']')
      --depth;
  }
  return deepest;
}

static Expected<json::Value> parseJson(StringRef text) {
  constexpr int MaxNesting = 16;
  if (text.size() > Config::MaxFileBytes)
    return createStringError(formatv("a config may have at most {0} bytes", Config::MaxFileBytes));
  if (text.trim().empty())
    return createStringError("the config is empty");
  if (nestingOf(text) > MaxNesting)
    return createStringError("a config must be one flat JSON object, and this one nests deeply");
  Expected<json::Value> parsed = json::parse(text);
  if (parsed)
    return parsed;
  // The parser's message reads "[line:column, byte=N]: reason".
  std::string message = toString(parsed.takeError());
  auto [place, reason] = StringRef(message).split("]: ");
  return createStringError("invalid JSON on line " + place.drop_front().split(':').first + ": " +
                           reason);
}

Expected<Config> Config::fromJson(StringRef text) {
  Expected<json::Value> parsed = parseJson(text);
  if (!parsed)
    return parsed.takeError();
  const json::Object *object = parsed->getAsObject();
  if (!object)
    return createStringError("a config must be a JSON object");

  trace::Overrides pairs;
  for (const json::Object::value_type *member : json::sortedElements(*object)) {
    const json::Value &given = member->second;
    Value &value = pairs.emplace_back(member->first, Value()).second;
    if (std::optional<bool> flag = given.getAsBoolean())
      value = *flag;
    else if (std::optional<double> number = given.getAsNumber())
      value = *number;
    else if (std::optional<StringRef> string = given.getAsString())
      value = string->str();
    else if (!given.getAsNull())
      return createStringError("a config must be flat, but " + inQuotes(member->first) +
                               " holds a list or an object");
  }
  return fromPairs(std::move(pairs));
}

std::string Config::toJson() const {
  std::string text = "{\n  \"model\": " + spell(owner->name.str());
  for (auto [key, value] : zip(owner->keys, values))
    text += ",\n  \"" + key.name.str() + "\": " + spell(value);
  return text + "\n}\n";
}

static Expected<Config::Value> valueOf(StringRef key, mlir::Attribute given) {
  if (auto flag = dyn_cast<mlir::BoolAttr>(given))
    return Config::Value(flag.getValue());
  if (auto integer = dyn_cast<mlir::IntegerAttr>(given))
    return Config::Value(integer.getValue().signedRoundToDouble());
  if (auto number = dyn_cast<mlir::FloatAttr>(given))
    return Config::Value(number.getValueAsDouble());
  if (auto string = dyn_cast<mlir::StringAttr>(given))
    return Config::Value(string.str());
  if (isa<mlir::UnitAttr>(given))
    return Config::Value();
  return createStringError(inQuotes(key) + " must be a number, a bool or a string");
}

Error Config::setFromAttribute(StringRef key, mlir::Attribute value) {
  Expected<Value> read = valueOf(key, value);
  return read ? set(key, std::move(*read)) : read.takeError();
}

Expected<Config> Config::fromAttribute(mlir::DictionaryAttr attribute) {
  trace::Overrides pairs;
  for (mlir::NamedAttribute member : attribute) {
    Value &value = pairs.emplace_back(member.getName().getValue(), Value()).second;
    if (Error error = valueOf(member.getName(), member.getValue()).moveInto(value))
      return error;
  }
  return fromPairs(std::move(pairs));
}

mlir::DictionaryAttr Config::toAttribute(mlir::MLIRContext &context) const {
  mlir::Builder builder(&context);
  mlir::NamedAttrList members;
  members.set(ModelKey, builder.getStringAttr(owner->name));
  for (auto [key, value] : zip(owner->keys, values)) {
    mlir::Attribute attribute = builder.getUnitAttr();
    if (const auto *flag = std::get_if<bool>(&value))
      attribute = builder.getBoolAttr(*flag);
    else if (const auto *integer = std::get_if<int64_t>(&value))
      attribute = builder.getI64IntegerAttr(*integer);
    else if (const auto *number = std::get_if<double>(&value))
      attribute = builder.getF64FloatAttr(*number);
    else if (const auto *text = std::get_if<std::string>(&value))
      attribute = builder.getStringAttr(*text);
    members.set(key.name, attribute);
  }
  return members.getDictionary(&context);
}

} // namespace nc
