// libFuzzer's entry into the reader of configs. A zero byte ends the file, and each --set after it.
#include "models/Models.h"

#include "llvm/ADT/StringExtras.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  auto [file, settings] = llvm::StringRef(reinterpret_cast<const char *>(data), size).split('\0');
  std::optional<nc::Config> config = llvm::expectedToOptional(
      nc::isPreset(file) ? nc::Config::fromPreset(file) : nc::Config::fromJson(file));
  if (!config)
    return 0;
  for (llvm::StringRef setting : llvm::split(settings, '\0'))
    llvm::consumeError(config->set(setting));
  llvm::consumeError(config->validate());
  // A checkpoint's config must read back as it was written.
  std::string text = config->toJson();
  std::optional<nc::Config> again = llvm::expectedToOptional(nc::Config::fromJson(text));
  if (!again || again->toJson() != text)
    std::abort();
  return 0;
}
