#include "runtime/Restore.h"

#include "runtime/format/Safetensors.h"
#include "runtime/support/Json.h"

#include <algorithm>
#include <filesystem>
#include <fmt/ranges.h>
#include <set>

namespace nc {
namespace {

//===--- Module text ---===//

using Words = std::vector<std::string_view>;

/// Names, numbers, strings and single marks, without comments and spaces.
Words splitWords(std::string_view text) {
  auto isInName = [](unsigned char c) {
    return std::isalnum(c) || std::string_view("_.%@!#$-+").find(c) != std::string_view::npos;
  };
  Words words;
  for (size_t start = 0, end = 0; start < text.size(); start = end) {
    end = start + 1;
    if (text.substr(start).starts_with("//")) {
      end = std::min(text.find('\n', start), text.size());
      continue;
    }
    if (text[start] == '"') {
      while (end < text.size() && text[end] != '"')
        end += text[end] == '\\' ? 2 : 1;
      ++end;
    } else if (isInName(text[start])) {
      while (end < text.size() && isInName(text[end]))
        ++end;
    }
    if (!std::isspace(static_cast<unsigned char>(text[start])))
      words.push_back(text.substr(start, end - start));
  }
  // Stored models of the built-in families have either of these as attention's mask.
  std::ranges::replace(words, "-1.000000e+30", "-3.40282347E+38");
  return words;
}

/// Leaves out the values that `--set` rewrites.
Words withoutSettings(const Words &words) {
  Words kept;
  for (auto word = words.begin(); word != words.end();) {
    kept.push_back(*word++);
    if (kept.back() == "nc.config")
      word = std::find(word, words.end(), "}");
    else if (kept.back() == "nc.default")
      word = std::find_if(word, words.end(), [](auto each) { return each == "," || each == "}"; });
  }
  // A setting gives a config to a module that had none.
  auto added = std::ranges::search(kept, Words{"attributes", "{", "nc.config", "}", "}"});
  kept.erase(added.begin(), added.end());
  return kept;
}

/// Fingerprints what functions compute. Shapes are left out, since the batch may differ.
class Fingerprints {
public:
  explicit Fingerprints(std::string_view text) {
    Words words = splitWords(text);
    for (auto start = std::ranges::find(words, "func.func"); start != words.end();) {
      auto end = std::find(start + 1, words.end(), "func.func");
      auto name = std::find_if(start, end, [](auto word) { return word.starts_with('@'); });
      if (name != end)
        bodies[*name] = Words(name + 1, end);
      start = end;
    }
  }

  uint64_t of(std::string_view function, int depth = 0) {
    constexpr int MaxDepth = 64;
    auto [known, isNew] = sums.emplace(function, 0);
    if (!isNew || depth > MaxDepth)
      return known->second;
    uint64_t sum = 0;
    std::string_view previous;
    for (std::string_view word : bodies[function]) {
      bool isShape = previous == "<" && word.find('x') != std::string_view::npos &&
                     !word.starts_with("0x") && !word.starts_with('"');
      if (word.starts_with('@'))
        sum = checksum(std::to_string(of(word, depth + 1)), sum);
      // The last function is followed by the module's own brace.
      else if (!isShape && word != "}")
        sum = checksum(word, sum);
      previous = word;
    }
    return known->second = sum;
  }

private:
  std::map<std::string_view, Words> bodies;
  std::map<std::string_view, uint64_t> sums;
};

//===--- Tensors ---===//

/// Calls `take` with each argument of the role, once for each name, and the file's tensor if any.
template <typename Take>
std::map<std::string, StoredTensor> forEachArgument(Entries entries, Role role,
                                                    const MappedFile &file, const std::string &path,
                                                    Take take) {
  std::map<std::string, StoredTensor> stored = parseSafetensors(file.bytes(), path);
  std::set<std::string_view> seen;
  for (const Entry *entry : entries) {
    for (size_t i = 0; i < entry->arguments.size(); ++i) {
      const TensorInfo &info = entry->arguments[i];
      if (info.role != role || !seen.insert(info.name).second)
        continue;
      auto node = stored.extract(info.name);
      // Many writers cannot store a tensor of rank 0.
      if (node && info.shape.empty() && elementCount(node.mapped().shape) == 1)
        node.mapped().shape.clear();
      take(*entry, i, node ? &node.mapped() : nullptr);
    }
  }
  return stored;
}

} // namespace

ModelText readModelText(const std::string &checkpoint) {
  auto read = [&](const char *name) {
    std::error_code ignored;
    std::string path = checkpoint + name;
    return std::filesystem::exists(path, ignored) ? readFile(path) : "";
  };
  return {read("/config.json"), read("/model.mlir")};
}

bool isTrainingKey(std::string_view key) {
  constexpr std::string_view Keys[] = {
      "dtype",         "batch_size",   "micro_batch_size", "optimizer",
      "learning_rate", "total_steps",  "warmup_steps",     "warmdown_ratio",
      "final_lr_frac", "min_lr_ratio", "weight_decay",     "grad_clip_norm",
      "beta1",         "beta2",        "epsilon",          "train_length"};
  return std::ranges::count(Keys, key) > 0 || key.ends_with("_lr") || key.starts_with("muon_");
}

std::optional<std::string> findOtherArchitecture(const ModelText &saved, const ModelText &model) {
  if (saved.config.empty() || model.config.empty())
    return std::nullopt;
  Json before = parseJson(withoutBom(saved.config), "the checkpoint's config.json");
  Json now = parseJson(model.config, "the model's config");
  if (!before.is_object() || !now.is_object())
    return std::nullopt;
  auto show = [](const Json &value) {
    return value.is_string() ? value.get<std::string>() : printJson(value);
  };
  // A key that only one of them has comes from another release, or is an optional one.
  for (const auto &[key, old] : before.items()) {
    if (!now.contains(key) || now[key] == old || isTrainingKey(key))
      continue;
    bool isArgument = model.source.find("nc.name = \"" + key + '"') != std::string::npos;
    if (!isArgument)
      return fmt::format("{}={}, but this model has {}", key, show(old), show(now[key]));
  }
  return std::nullopt;
}

void checkArchitecture(const std::string &checkpoint, const ModelText &saved,
                       const ModelText &model, Match match) {
  if (match == Match::Shapes)
    return;
  if (std::optional<std::string> difference = findOtherArchitecture(saved, model))
    throw Error(checkpoint + " has " + *difference + ": it is of another architecture");
  if (match == Match::Ops && !saved.source.empty() &&
      Fingerprints(saved.source).of("@forward") != Fingerprints(model.source).of("@forward"))
    throw Error(checkpoint + "/model.mlir has other ops than this model's config gives: it is of "
                             "another architecture");
}

bool isSameModule(std::string_view a, std::string_view b) {
  return withoutSettings(splitWords(a)) == withoutSettings(splitWords(b));
}

TensorMatch matchTensors(Entries entries, Role role, const std::string &path) {
  TensorMatch match;
  MappedFile file(path);
  auto pair = [&](const Entry &entry, size_t index, const StoredTensor *stored) {
    const TensorInfo &info = entry.arguments[index];
    bool fits = stored && stored->shape == info.shape;
    (fits ? match.matched : match.missing).push_back(info.name);
    if (fits || !match.problem.empty())
      return;
    match.problem = stored ? fmt::format("{} has '{}' in the shape {}, but this model takes {}",
                                         path, info.name, stored->shape, info.shape)
                           : fmt::format("{} lacks '{}'", path, info.name);
    match.problem += ": it is of another model";
  };
  for (const auto &[name, tensor] : forEachArgument(entries, role, file, path, pair))
    match.unused.push_back(name);
  return match;
}

void refuseUnusedLayers(const TensorMatch &match, const std::string &path) {
  auto unnumbered = [](std::string name) {
    std::erase_if(name, [](unsigned char c) { return std::isdigit(c); });
    return name;
  };
  std::set<std::string> kinds;
  for (const std::string &name : match.matched)
    kinds.insert(unnumbered(name));
  for (const std::string &name : match.unused)
    if (kinds.contains(unnumbered(name)))
      throw Error(path + " has '" + name + "', which this model lacks: it is of a deeper model");
}

void loadMatchingTensors(Session &session, Entries entries, Role role, const std::string &path) {
  MappedFile file(path);
  auto load = [&](const Entry &entry, size_t index, const StoredTensor *stored) {
    const TensorInfo &info = entry.arguments[index];
    if (!stored || stored->shape != info.shape)
      return;
    try {
      if (stored->elementType() == info.type)
        session.set(entry, index, {info.type, stored->shape, stored->bytes});
      else
        session.set(entry, index, stored->convertTo(info.type).view());
    } catch (const Error &error) {
      throw Error(fmt::format("{}: tensor '{}': {}", path, info.name, error.what()));
    }
    file.release();
  };
  forEachArgument(entries, role, file, path, load);
}

void loadAllTensors(Session &session, Entries entries, Role role, const std::string &path) {
  if (TensorMatch match = matchTensors(entries, role, path); !match.missing.empty())
    throw Error(match.problem);
  loadMatchingTensors(session, entries, role, path);
}

} // namespace nc
