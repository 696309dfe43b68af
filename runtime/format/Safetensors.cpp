#include "runtime/format/Safetensors.h"

#include "runtime/support/Json.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace nc {
namespace {

constexpr uint64_t MaxHeaderBytes = 100'000'000;
/// In the order of ElementType.
constexpr std::string_view NativeTypes[] = {"F32", "I32", "BOOL", "BF16"};

template <typename T> double loadAs(const char *element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return static_cast<double>(value);
}

double loadHalf(const char *element) {
  auto bits = static_cast<int>(loadAs<uint16_t>(element));
  int exponent = bits >> 10 & 31;
  int fraction = bits & 1023;
  double size = std::ldexp(exponent ? fraction + 1024 : fraction, std::max(exponent, 1) - 25);
  if (exponent == 31)
    size = fraction ? NAN : INFINITY;
  return bits >> 15 ? -size : size;
}

struct StoredType {
  std::string_view name;
  uint64_t bytes;
  bool isFloat;
  double (*load)(const char *);
};

constexpr StoredType StoredTypes[] = {
    {"F64", 8, true, loadAs<double>},
    {"F32", 4, true, loadAs<float>},
    {"F16", 2, true, loadHalf},
    {"BF16", 2, true, [](const char *at) { return loadElement(ElementType::BF16, at, 0); }},
    {"I64", 8, false, loadAs<int64_t>},
    {"I32", 4, false, loadAs<int32_t>},
    {"I16", 2, false, loadAs<int16_t>},
    {"I8", 1, false, loadAs<int8_t>},
    {"U64", 8, false, loadAs<uint64_t>},
    {"U32", 4, false, loadAs<uint32_t>},
    {"U16", 2, false, loadAs<uint16_t>},
    {"U8", 1, false, loadAs<uint8_t>},
    {"BOOL", 1, false, loadAs<uint8_t>},
};

const StoredType *findStoredType(std::string_view name) {
  const auto *type = std::ranges::find(StoredTypes, name, &StoredType::name);
  return type == std::end(StoredTypes) ? nullptr : type;
}

std::vector<int64_t> readSizes(const nlohmann::json &description, const char *key) {
  auto list = description.find(key);
  auto isSize = [](const nlohmann::json &size) {
    return size.is_number_unsigned() && size.get<int64_t>() >= 0;
  };
  if (list == description.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), isSize))
    throw Error(std::string("\"") + key + "\" is not a list of sizes");
  return list->get<std::vector<int64_t>>();
}

StoredTensor readTensor(const nlohmann::json &description, std::string_view data) {
  auto dtype = description.find("dtype");
  if (dtype == description.end() || !dtype->is_string())
    throw Error("it has no \"dtype\"");
  std::vector<int64_t> span = readSizes(description, "data_offsets");
  if (span.size() != 2 || span[0] > span[1])
    throw Error("\"data_offsets\" is not a begin and an end");
  if (static_cast<uint64_t>(span[1]) > data.size())
    throw Error("its data ends past the end of the file, which may be cut off");
  StoredTensor tensor{dtype->get<std::string>(), readSizes(description, "shape"),
                      data.substr(span[0], span[1] - span[0])};
  // A type that we do not know is an error only if the tensor is used.
  const StoredType *type = findStoredType(tensor.dtype);
  if (type && elementCount(tensor.shape) * type->bytes != tensor.bytes.size())
    throw Error("its shape does not match its " + std::to_string(tensor.bytes.size()) + " bytes");
  return tensor;
}

void checkDisjoint(const std::map<std::string, StoredTensor> &tensors, const std::string &origin) {
  std::vector<std::pair<const char *, size_t>> spans;
  for (const auto &[name, tensor] : tensors)
    if (!tensor.bytes.empty())
      spans.emplace_back(tensor.bytes.data(), tensor.bytes.size());
  std::ranges::sort(spans);
  for (size_t i = 1; i < spans.size(); ++i)
    if (spans[i - 1].first + spans[i - 1].second > spans[i].first)
      throw Error(origin + ": the data of two tensors overlap");
}

} // namespace

std::optional<ElementType> StoredTensor::elementType() const {
  const auto *name = std::ranges::find(NativeTypes, dtype);
  if (name == std::end(NativeTypes))
    return std::nullopt;
  return static_cast<ElementType>(name - NativeTypes);
}

HostTensor StoredTensor::convertTo(ElementType type) const {
  if (elementType() == type)
    return HostTensor(TensorView{type, shape, bytes});
  const StoredType *stored = findStoredType(dtype);
  bool wantsFloat = type == ElementType::F32 || type == ElementType::BF16;
  if (!stored || stored->isFloat != wantsFloat)
    throw Error("it is of type " + dtype + ", but " +
                std::string(NativeTypes[static_cast<int>(type)]) + " is needed");
  HostTensor result(type, shape);
  for (uint64_t i = 0, count = elementCount(shape); i < count; ++i) {
    double value = stored->load(bytes.data() + i * stored->bytes);
    if (type == ElementType::I32 && (value < INT32_MIN || value > INT32_MAX))
      throw Error("element " + std::to_string(i) + " does not fit in 32 bits");
    storeElement(type, result.bytes.data(), i, value);
  }
  return result;
}

std::map<std::string, StoredTensor> parseSafetensors(std::string_view bytes,
                                                     const std::string &origin) {
  if (bytes.size() < 10 || bytes[8] != '{')
    throw Error(origin + ": not a safetensors file");
  uint64_t headerBytes = 0;
  std::memcpy(&headerBytes, bytes.data(), 8);
  if (headerBytes > MaxHeaderBytes)
    throw Error(origin + ": not a safetensors file: its header would be larger than 100 MB");
  if (headerBytes > bytes.size() - 8)
    throw Error(origin + ": the safetensors header is cut off");

  auto header = parseJson<nlohmann::json>(bytes.substr(8, headerBytes), origin);
  std::map<std::string, StoredTensor> tensors;
  for (const auto &item : header.items()) {
    try {
      if (item.key() != "__metadata__")
        tensors[item.key()] = readTensor(item.value(), bytes.substr(8 + headerBytes));
    } catch (const Error &error) {
      throw Error(origin + ": tensor '" + item.key() + "': " + error.what());
    }
  }
  checkDisjoint(tensors, origin);
  return tensors;
}

NamedTensors readSafetensors(const std::string &path) {
  MappedFile file(path);
  NamedTensors tensors;
  for (const auto &[name, stored] : parseSafetensors(file.bytes(), path)) {
    const StoredType *type = findStoredType(stored.dtype);
    ElementType wanted = type && !type->isFloat ? ElementType::I32 : ElementType::F32;
    try {
      tensors[name] = stored.convertTo(stored.dtype == "BOOL" ? ElementType::Bool : wanted);
    } catch (const Error &error) {
      throw Error(path + ": tensor '" + name + "': " + error.what());
    }
  }
  return tensors;
}

void writeSafetensors(OutputFile &file, const NamedViews &tensors) {
  // The widest elements go first, so that every tensor is aligned.
  NamedViews ordered;
  for (uint64_t width : {4, 2, 1})
    for (const auto &tensor : tensors)
      if (elementBytes(tensor.second.type) == width)
        ordered.push_back(tensor);
  Json header = Json::object();
  uint64_t offset = 0;
  for (const auto &[name, view] : ordered) {
    if (header.contains(name))
      throw Error("two tensors are named '" + name + "'");
    header[name] = {{"dtype", NativeTypes[static_cast<int>(view.type)]},
                    {"shape", view.shape},
                    {"data_offsets", {offset, offset + view.bytes.size()}}};
    offset += view.bytes.size();
  }
  std::string text = printJson(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  uint64_t headerBytes = text.size();
  file.write({reinterpret_cast<const char *>(&headerBytes), 8});
  file.write(text);
  for (const auto &[name, view] : ordered)
    file.write(view.bytes);
}

void writeSafetensors(const std::string &path, const NamedTensors &tensors) {
  NamedViews views;
  for (const auto &[name, tensor] : tensors)
    views.emplace_back(name, tensor.view());
  OutputFile file(path);
  writeSafetensors(file, views);
  file.commit();
}

} // namespace nc
