#include "harness/data/hf/Settings.h"

#include "harness/data/Text.h"
#include "runtime/support/Json.h"
#include "runtime/support/TextFile.h"

#include <filesystem>

namespace nc::hf {
namespace {

using Tree = nlohmann::json;

constexpr uint32_t SettingsVersion = 1;
constexpr size_t MaxTemplateBytes = 1 << 20;

std::optional<std::string> optionalText(const Section &section) {
  return section.isNull() ? std::nullopt : std::optional(section.text());
}

std::optional<std::string> readIfPresent(const std::string &path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored))
    return std::nullopt;
  return readText(path, 1 << 26);
}

/// Python writes NaN and Infinity, which are not JSON, into a model's config. Such a config is
/// passed over, since nothing in it is needed.
Tree readObject(const std::string &folder, const std::string &name) {
  std::optional<std::string> text = readIfPresent(folder + "/" + name);
  if (text && name == "config.json" && !Tree::accept(*text))
    text.reset();
  Tree object = text ? parseJson<Tree>(*text, name) : Tree::object();
  if (!object.is_object())
    throw Error(name + " must hold an object");
  return object;
}

Tree templateOf(const Tree &config) {
  Tree given = config.value("chat_template", Tree());
  if (!given.is_array())
    return given;
  for (const Section &named : Section(given, "chat_template").items())
    if (named["name"].text() == "default")
      return named["template"].text();
  return {};
}

/// Null if there are none.
Tree settingsIn(const std::string &folder) {
  Tree config = readObject(folder, "tokenizer_config.json");
  Tree tokens = readObject(folder, "special_tokens_map.json");
  tokens.update(config);
  if (Tree more = config.value("extra_special_tokens", Tree()); more.is_object())
    tokens.update(more);

  Tree settings;
  for (const auto &[name, token] : tokens.items()) {
    Tree spelling = token.is_object() ? token.value("content", Tree()) : token;
    if (name.ends_with("_token") && spelling.is_string())
      (name == "bos_token" || name == "eos_token" ? settings
                                                  : settings["template_variables"])[name] =
          spelling;
  }
  if (Tree source = templateOf(config); !source.is_null())
    settings["chat_template"] = std::move(source);
  Tree ends = readObject(folder, "generation_config.json").value("eos_token_id", Tree());
  if (ends.is_null())
    ends = readObject(folder, "config.json").value("eos_token_id", Tree());
  // A number is a list of one here. Some models write -1 for none.
  for (const Tree &id : ends)
    if (id.is_number_unsigned())
      settings["end_ids"].push_back(id);
  return settings;
}

} // namespace

Settings::Settings(const Section &section)
    : chatTemplate(optionalText(section["chat_template"])),
      bosToken(optionalText(section["bos_token"])), eosToken(optionalText(section["eos_token"])) {
  if (!section.isNull() && section["version"].number() != SettingsVersion)
    throw Error("the version of \"ncc\" is not " + std::to_string(SettingsVersion));
  if (chatTemplate && chatTemplate->size() > MaxTemplateBytes)
    throw Error("a chat template may have at most 1 MiB");
  for (const Section &id : section["end_ids"].items())
    endIds.push_back(id.number());
  if (Section given = section["template_variables"]; !given.isNull())
    given.forEachMember([&](const std::string &name, Section value) {
      if (value.isText())
        variables.emplace_back(name, value.text());
    });
}

void gatherSettings(const std::string &folder, Tree &model) {
  Tree settings = model.contains("ncc") ? model["ncc"] : settingsIn(folder);
  if (!settings.is_null() && !settings.is_object())
    throw Error("\"ncc\" must hold an object");
  if (std::optional<std::string> text = readIfPresent(folder + "/chat_template.jinja")) {
    if (validLength(*text) < text->size())
      throw Error("chat_template.jinja is not UTF-8");
    settings["chat_template"] = *text;
  }
  if (settings.is_null())
    return;
  settings.emplace("version", SettingsVersion);
  model["ncc"] = std::move(settings);
}

} // namespace nc::hf
