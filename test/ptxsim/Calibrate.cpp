// Runs calibration cases through whichever libcuda.so.1 the system finds: the simulator's or a
// GPU's. calibration/README.md gives the format.
#include "runtime/format/Safetensors.h"
#include "runtime/support/Json.h"
#include "test/ptxsim/driver/Api.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <dlfcn.h>
#include <filesystem>

using namespace ptxsim;
using nc::Error;
using nc::Json;

namespace {

template <typename F> F *symbol(const char *name) {
  static void *library = dlopen("libcuda.so.1", RTLD_NOW);
  void *address = library ? dlsym(library, name) : nullptr;
  if (!address)
    throw Error(library ? fmt::format("the driver has no {}", name) : "there is no libcuda.so.1");
  return reinterpret_cast<F *>(address);
}

struct Skip {
  const char *why;
};

void check(const char *call, Status status) {
  const char *name = nullptr;
  if (status == Status::Success)
    return;
  if (status == Status::UnsupportedPtxVersion)
    throw Skip{"its PTX is newer than the driver"};
  symbol<decltype(cuGetErrorName)>("cuGetErrorName")(status, &name);
  throw Error(fmt::format("{} returned {}", call, name ? name : "an unknown error"));
}

#define DRIVER(name, ...) check(#name, symbol<decltype(name)>(#name)(__VA_ARGS__))

/// Each case has a context of its own, so that one failure does not spoil the rest.
class FreshContext {
public:
  FreshContext() {
    Context *context = nullptr;
    DRIVER(cuInit, 0);
    DRIVER(cuDevicePrimaryCtxRetain, &context, 0);
    DRIVER(cuCtxSetCurrent, context);
  }
  ~FreshContext() { release(0); }

private:
  int (*release)(int) = symbol<int(int)>("cuDevicePrimaryCtxRelease_v2");
};

bool deviceRuns(const std::string &target) {
  int major = 0, minor = 0;
  DRIVER(cuDeviceGetAttribute, &major, 75, 0);
  DRIVER(cuDeviceGetAttribute, &minor, 76, 0);
  int wanted = std::stoi(target.substr(3)), capability = major * 10 + minor;
  return target.ends_with('a') ? capability == wanted : capability >= wanted;
}

struct Buffer {
  std::string dtype, initial;
  uint64_t address = 0;
};

size_t elementBytes(const std::string &dtype) {
  static const std::map<std::string, size_t> Known{
      {"F32", 4}, {"I32", 4}, {"BF16", 2}, {"U8", 1}, {"F8_E4M3", 1}, {"F8_E5M2", 1}, {"F16", 2}};
  if (!Known.contains(dtype))
    throw Error("unknown dtype " + dtype);
  return Known.at(dtype);
}

std::vector<double> values(const std::string &dtype, std::string_view bytes) {
  std::vector<double> result;
  for (size_t size = elementBytes(dtype), i = 0; i < bytes.size(); i += size) {
    uint32_t bits = 0;
    std::memcpy(&bits, &bytes[i], size);
    if (dtype == "F32" || dtype == "BF16")
      result.push_back(std::bit_cast<float>(bits << (32 - 8 * size)));
    else if (dtype == "I32" || dtype == "U8")
      result.push_back(static_cast<int32_t>(bits));
    else
      throw Error("results cannot be of type " + dtype);
  }
  return result;
}

/// The position of the name that `value` ends with.
int enumerator(const Json &value, std::initializer_list<std::string_view> names) {
  for (const std::string_view &name : names)
    if (value.get<std::string>().ends_with(fmt::format("_{}", name)))
      return &name - names.begin();
  throw Error("unknown value " + value.dump());
}

struct alignas(64) Parameter {
  char bytes[128];
};

void encodeTensorMap(Parameter &result, const Json &encode, uint64_t address) {
  auto size = encode.at("globalDim").get<std::vector<uint64_t>>();
  auto strides = encode.at("globalStrides").get<std::vector<uint64_t>>();
  auto box = encode.at("boxDim").get<std::vector<uint32_t>>();
  auto steps = encode.at("elementStrides").get<std::vector<uint32_t>>();
  strides.resize(5);
  DRIVER(cuTensorMapEncodeTiled, &result,
         enumerator(encode.at("tensorDataType"),
                    {"UINT8", "UINT16", "UINT32", "INT32", "UINT64", "INT64", "FLOAT16", "FLOAT32",
                     "FLOAT64", "BFLOAT16"}),
         encode.at("tensorRank"), reinterpret_cast<void *>(address), size.data(), strides.data(),
         box.data(), steps.data(), enumerator(encode.at("interleave"), {"NONE", "16B", "32B"}),
         enumerator(encode.at("swizzle"), {"NONE", "32B", "64B", "128B"}),
         enumerator(encode.at("l2Promotion"), {"NONE", "64B", "128B", "256B"}),
         enumerator(encode.at("oobFill"), {"NONE", "FMA"}));
}

Parameter makeParameter(const Json &spec, const std::map<std::string, Buffer> &buffers) {
  Parameter result{};
  auto set = [&](auto value) { std::memcpy(result.bytes, &value, sizeof value); };
  std::string type = spec.at("type");
  if (type == "buffer")
    set(buffers.at(spec.at("buffer")).address);
  else if (type == "tensor_map")
    encodeTensorMap(result, spec.at("encode"),
                    buffers.at(spec.at("encode").at("globalAddress")).address);
  else if (type == "f32")
    set(spec.at("value").get<float>());
  else
    set(spec.at("value").get<int64_t>());
  return result;
}

void launch(const Json &spec, const std::string &ptx,
            const std::map<std::string, Buffer> &buffers) {
  Module *module = nullptr;
  Function *function = nullptr;
  unsigned sharedBytes = spec.at("dynamic_shared_bytes");
  DRIVER(cuModuleLoadData, &module, ptx.c_str());
  DRIVER(cuModuleGetFunction, &function, module, spec.at("entry").get<std::string>().c_str());
  DRIVER(cuFuncSetAttribute, function, 8, sharedBytes);
  std::vector<Parameter> parameters;
  for (const Json &parameter : spec.at("params"))
    parameters.push_back(makeParameter(parameter, buffers));
  std::vector<void *> pointers;
  for (Parameter &parameter : parameters)
    pointers.push_back(&parameter);
  std::array<unsigned, 3> grid = spec.at("grid"), block = spec.at("block");
  DRIVER(cuLaunchKernel, function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
         sharedBytes, nullptr, pointers.data(), nullptr);
  DRIVER(cuCtxSynchronize);
}

void compare(const std::string &name, const std::vector<double> &got,
             const std::vector<double> &expected, const Json &tolerance) {
  if (got.size() != expected.size())
    throw Error(name + " and its expected values differ in size");
  double absolute = tolerance.at("atol"), relative = tolerance.at("rtol");
  for (size_t i = 0; i < got.size(); ++i)
    if (!(std::fabs(got[i] - expected[i]) <= absolute + relative * std::fabs(expected[i])))
      throw Error(fmt::format("{}[{}] is {}, not {}", name, i, got[i], expected[i]));
}

/// Throws Skip if the device cannot run it, and an error if it fails.
void runCase(const std::string &folder) {
  Json spec = nc::parseJson(nc::readFile(folder + "/launch.json"), "launch.json");
  FreshContext context;
  if (!deviceRuns(spec.at("target")))
    throw Skip{"made for another device"};
  std::string data = nc::readFile(folder + "/data.safetensors");
  auto tensors = nc::parseSafetensors(data, "data.safetensors");
  std::map<std::string, Buffer> buffers;
  for (auto &item : spec.at("buffers").items()) {
    Buffer &buffer = buffers[item.key()] = {item.value().at("dtype")};
    size_t bytes = elementBytes(buffer.dtype) *
                   nc::elementCount(item.value().at("shape").get<std::vector<int64_t>>());
    if (tensors.contains(item.key()))
      buffer.initial = tensors.at(item.key()).bytes;
    buffer.initial.resize(bytes, '\xFF');
    DRIVER(cuMemAlloc_v2, &buffer.address, bytes);
    DRIVER(cuMemcpyHtoD_v2, buffer.address, buffer.initial.data(), bytes);
  }
  launch(spec, nc::readFile(folder + "/kernel.ptx"), buffers);
  for (auto &[name, buffer] : buffers) {
    std::string bytes(buffer.initial.size(), 0);
    DRIVER(cuMemcpyDtoH_v2, bytes.data(), buffer.address, bytes.size());
    if (spec.at("tolerance").contains(name)) {
      const nc::StoredTensor &expected = tensors.at("expect." + name);
      compare(name, values(buffer.dtype, bytes), values(expected.dtype, expected.bytes),
              spec.at("tolerance").at(name));
    } else if (bytes != buffer.initial) {
      throw Error(name + " is an input, but has changed");
    }
  }
}

} // namespace

int main(int argc, char **argv) {
  if (argc != 2 || !std::filesystem::is_directory(argv[1])) {
    fmt::print(stderr, "usage: ptx-calibrate FOLDER, which is a case or holds cases\n");
    return 2;
  }
  std::vector<std::filesystem::path> cases;
  for (const auto &entry : std::filesystem::recursive_directory_iterator(argv[1]))
    if (entry.path().filename() == "launch.json")
      cases.push_back(entry.path().parent_path());
  std::ranges::sort(cases);
  int passed = 0, skipped = 0, failed = 0;
  for (const std::filesystem::path &folder : cases) {
    std::string verdict = "ok";
    try {
      runCase(folder);
      ++passed;
    } catch (const Skip &skip) {
      ++skipped;
      verdict = fmt::format("skipped: {}", skip.why);
    } catch (const std::exception &error) {
      ++failed;
      verdict = fmt::format("FAILED: {}", error.what());
    }
    fmt::print("{:28} {}\n", folder.filename().string(), verdict);
    std::fflush(stdout);
  }
  fmt::print("{} passed, {} skipped, {} failed\n", passed, skipped, failed);
  return failed || !passed;
}
