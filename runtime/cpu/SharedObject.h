// Machine code loaded from memory.
#pragma once

#include <string>
#include <string_view>

namespace nc {

class SharedObject {
public:
  explicit SharedObject(std::string_view elf);
  ~SharedObject();
  SharedObject(const SharedObject &) = delete;
  SharedObject &operator=(const SharedObject &) = delete;

  /// Throws if there is no such symbol.
  void *lookUp(const std::string &symbol) const;

private:
  /// Stays open: the loader knows a library by its path, which a reused descriptor would repeat.
  int descriptor;
  void *handle = nullptr;
};

} // namespace nc
