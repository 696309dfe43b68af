#include "runtime/support/TextFile.h"

#include "runtime/support/Error.h"
#include "runtime/support/Files.h"

#include <iconv.h>

namespace nc {

bool isUtf16(std::string_view bytes) {
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
}

std::string_view asUtf8(std::string_view bytes, const std::string &origin, std::string &converted) {
  using namespace std::string_view_literals;
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv))
    throw Error(origin + " is UTF-32 text; save it as UTF-8");
  if (!isUtf16(bytes))
    return withoutBom(bytes);

  converted.resize(bytes.size() / 2 * 3);
  char *in = const_cast<char *>(bytes.data());
  char *out = converted.data();
  size_t inLeft = bytes.size();
  size_t outLeft = converted.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) != -1) {
    iconv(converter, &in, &inLeft, &out, &outLeft);
    iconv_close(converter);
  }
  if (inLeft > 0)
    throw Error(origin + ": cannot read UTF-16 at byte " + std::to_string(bytes.size() - inLeft));
  converted.resize(converted.size() - outLeft);
  return withoutBom(converted);
}

std::string readText(const std::string &path, uint64_t limit) {
  std::string converted;
  return std::string(asUtf8(readFile(path, limit), path, converted));
}

} // namespace nc
