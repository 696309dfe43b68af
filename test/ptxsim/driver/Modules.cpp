// Modules, their functions, and launches.
#include "test/ptxsim/driver/Context.h"
#include "test/ptxsim/isa/Decoder.h"

namespace ptxsim {
namespace {

/// The newest PTX that a driver takes, such as 84 for 12040.
unsigned newestPtx(unsigned driverVersion) {
  unsigned major = driverVersion / 1000, minor = driverVersion % 1000 / 10;
  // 12.6 and 12.9 came with no new PTX of their own number.
  return (major - 4) * 10 + minor - (major == 12 && (minor == 6 || minor >= 8));
}

Module *load(Context &context, const char *image) {
  require(image, "the image is null");
  // A cubin or a fat binary: machine code is not simulated.
  if (!std::strncmp(image, "\177ELF", 4) || !std::strncmp(image, "\x50\xED\x55\xBA", 4))
    throw Fault(Status::NoBinaryForGpu, "");
  auto source = std::make_shared<const std::string>(image);
  if (source->find(".version") == std::string::npos)
    fail(Status::InvalidImage, "the image is neither PTX nor a cubin");
  ModuleSyntax syntax = parseModule(*source);
  if (unsigned newest = newestPtx(context.settings.driverVersion); syntax.version > newest)
    fail(Status::UnsupportedPtxVersion, "the PTX is of version {}.{}; this driver takes {}.{}",
         syntax.version / 10, syntax.version % 10, newest / 10, newest % 10);
  unsigned capability = context.settings.device.capability;
  if (syntax.archSpecific ? syntax.target != capability : syntax.target > capability)
    fail(Status::InvalidPtx, "PTX for sm_{}{} does not run on sm_{}", syntax.target,
         syntax.archSpecific ? "a" : "", capability);

  auto module = std::make_shared<Module>();
  std::map<std::string_view, uint64_t> globals;
  for (const Variable &variable : syntax.variables) {
    if (variable.space != Space::Global || !variable.bytes)
      continue;
    if (variable.bytes > context.settings.device.memoryBytes - context.global.deviceBytes())
      fail(Status::OutOfMemory, "no room for the variable {}", variable.name);
    uint64_t address = globals[variable.name] = context.global.allocate(variable.bytes);
    char *data = context.global.find(address, variable.bytes);
    std::memset(data, 0, variable.bytes);
    variable.initial.copy(data, variable.bytes);
    module->variables.push_back(address);
  }
  for (const EntrySyntax &entry : syntax.entries) {
    std::shared_ptr<Kernel> kernel = decodeKernel(syntax, entry, source, globals);
    Function *&function = module->functions[kernel->name];
    if (function)
      fail(Status::InvalidPtx, "two kernels are named {}", kernel->name);
    function = context.functions.add(
        std::make_shared<Function>(Function{kernel, (48 << 10) - kernel->staticSharedBytes}));
  }
  return context.modules.add(module);
}

std::string packParameters(const Kernel &kernel, void **parameters, void **extra) {
  enum : uint8_t { End, BufferPointer, BufferSize };
  std::string packed(kernel.parameterBytes, 0);
  if (packed.empty())
    return packed;
  require(!parameters != !extra, "needs either kernelParams or extra");
  if (parameters) {
    for (Kernel::Parameter parameter : kernel.parameters) {
      require(*parameters, "a pointer in kernelParams is null");
      std::memcpy(&packed[parameter.offset], *parameters++, parameter.bytes);
    }
    return packed;
  }
  const void *buffer = nullptr;
  size_t bytes = 0;
  for (; *extra; extra += 2) {
    auto key = reinterpret_cast<uintptr_t>(*extra);
    require((key == BufferPointer || key == BufferSize) && extra[1], "extra is malformed");
    if (key == BufferPointer)
      buffer = extra[1];
    else
      bytes = *static_cast<size_t *>(extra[1]);
  }
  if (!buffer || bytes != packed.size())
    fail(Status::InvalidValue, "kernel {} takes {} bytes of parameters, not {}", kernel.name,
         packed.size(), bytes);
  return {static_cast<const char *>(buffer), bytes};
}

void checkShape(const Launch &launch, const Function &function) {
  const Kernel &kernel = *launch.kernel;
  auto refuse = [&](const char *what, Dim3 size, const std::string &why) {
    fail(Status::InvalidValue, "kernel {}: a {} of ({}, {}, {}) {}", kernel.name, what, size[0],
         size[1], size[2], why);
  };
  constexpr Dim3 MaxGrid{0x7FFFFFFF, 65535, 65535}, MaxBlock{1024, 1024, 64};
  for (unsigned axis = 0; axis < 3; ++axis) {
    if (!launch.grid[axis] || launch.grid[axis] > MaxGrid[axis])
      refuse("grid", launch.grid, "is out of range");
    if (!launch.block[axis] || launch.block[axis] > MaxBlock[axis])
      refuse("block", launch.block, "is out of range");
  }
  if (launch.block[0] * launch.block[1] * launch.block[2] > kernel.maxThreads)
    refuse("block", launch.block, fmt::format("has over {} threads", kernel.maxThreads));
  if (kernel.requiredBlock[0] && launch.block != kernel.requiredBlock)
    refuse("block", launch.block, "is not what .reqntid says");
  if (launch.dynamicSharedBytes > function.maxDynamicSharedBytes)
    fail(Status::InvalidValue, "kernel {}: {} bytes of dynamic shared memory, but its limit is {}",
         kernel.name, launch.dynamicSharedBytes, function.maxDynamicSharedBytes);
}

/// Values of CUfunction_attribute.
enum : uint8_t {
  MaxThreads,
  SharedBytes,
  LocalBytes = 3,
  PtxVersion = 5,
  MaxDynamic = 8,
  Carveout
};

} // namespace

Work Context::prepareLaunch(const KernelNodeParams &p) {
  const Function &function = *functions[p.function];
  Launch launch{function.kernel, std::to_array(p.grid), std::to_array(p.block), p.sharedBytes,
                packParameters(*function.kernel, p.parameters, p.extra)};
  checkShape(launch, function);
  return [this, launch, handle = p.function] {
    RunOptions options{settings.seed ? &random : nullptr, !settings.countersPath.empty(),
                       settings.maxBlocks};
    if (options.count && !launch.kernel->launches)
      counted.push_back(launch.kernel);
    try {
      // A graph may outlive the module.
      functions[handle];
      runLaunch(launch, global, shared, options);
    } catch (const Fault &fault) {
      failure = fault.status;
      throw;
    }
  };
}

Status cuModuleLoadDataEx(Module **module, const void *image, unsigned count, int *options,
                          void **values) {
  return withContext(__func__, [&](Context &context) {
    enum : uint8_t { InfoLog = 3, ErrorLog = 5 };
    require(!count || (options && values), "the options are null");
    // The size of a log is the option after it, and is passed in place of a pointer.
    auto writeLog = [&](int log, const char *text) {
      int *end = options + count, *buffer = std::find(options, end, log),
          *size = std::find(options, end, log + 1);
      if (buffer != end && size != end && values[buffer - options])
        std::snprintf(static_cast<char *>(values[buffer - options]),
                      static_cast<unsigned>(reinterpret_cast<uintptr_t>(values[size - options])),
                      "%s", text);
    };
    writeLog(InfoLog, "");
    writeLog(ErrorLog, "");
    try {
      output(module) = load(context, static_cast<const char *>(image));
    } catch (const Fault &fault) {
      writeLog(ErrorLog, fault.what());
      throw;
    }
  });
}

Status cuModuleLoadData(Module **module, const void *image) {
  return cuModuleLoadDataEx(module, image, 0, nullptr, nullptr);
}

Status cuModuleUnload(Module *module) {
  return withContext(__func__, [&](Context &context) {
    context.synchronizeAll();
    for (auto &[name, function] : context.modules[module]->functions)
      context.functions.remove(function);
    for (uint64_t address : module->variables)
      context.global.free(address, false);
    context.modules.remove(module);
  });
}

Status cuModuleGetFunction(Function **function, Module *module, const char *name) {
  return withContext(__func__, [&](Context &context) {
    require(name, "the name is null");
    if (!context.modules[module]->functions.contains(name))
      fail(Status::NotFound, "the module has no kernel {}", name);
    output(function) = module->functions[name];
  });
}

Status cuFuncGetAttribute(int *value, int attribute, Function *function) {
  return withContext(__func__, [&](Context &context) {
    const Kernel &kernel = *context.functions[function]->kernel;
    const std::map<int, unsigned> values{{MaxThreads, kernel.maxThreads},
                                         {SharedBytes, kernel.staticSharedBytes},
                                         {LocalBytes, kernel.localBytes},
                                         {PtxVersion, kernel.target},
                                         {MaxDynamic, function->maxDynamicSharedBytes}};
    require(values.contains(attribute), "this attribute is not simulated");
    output(value) = values.at(attribute);
  });
}

Status cuFuncSetAttribute(Function *function, int attribute, int value) {
  return withContext(__func__, [&](Context &context) {
    const Kernel &kernel = *context.functions[function]->kernel;
    if (attribute == Carveout)
      return require(value >= -1 && value <= 100, "the carve-out is a percentage");
    require(attribute == MaxDynamic, "this attribute cannot be set");
    int limit = (context.settings.device.maxSharedKb << 10) - kernel.staticSharedBytes;
    if (value < 0 || value > limit)
      fail(Status::InvalidValue, "kernel {}: {} bytes of dynamic shared memory, but {} fit",
           kernel.name, value, limit);
    function->maxDynamicSharedBytes = value;
  });
}

Status cuLaunchKernel(Function *function, unsigned gridX, unsigned gridY, unsigned gridZ,
                      unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                      Stream *stream, void **parameters, void **extra) {
  return withContext(__func__, [&](Context &context) {
    KernelNodeParams launch{
        function, {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, sharedBytes, parameters, extra};
    context.submit(stream, context.prepareLaunch(launch));
  });
}

} // namespace ptxsim
