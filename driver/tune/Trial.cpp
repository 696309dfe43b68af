#include "driver/tune/Trial.h"

#include "dialect/Attributes.h"
#include "harness/commands/Bench.h"
#include "runtime/support/Clock.h"

using namespace mlir;

namespace nc {
namespace {

/// Replaces the module's entry with one for each variant.
void spreadVariants(ModuleOp module, ArrayRef<Variant> variants,
                    std::map<std::string, std::string> &originals) {
  SymbolTable symbols(module);
  func::FuncOp entry = *llvm::find_if(module.getOps<func::FuncOp>(),
                                      [](func::FuncOp function) { return function.isPublic(); });
  // Variants share the kernels that they agree on.
  llvm::MapVector<std::pair<Operation *, Attribute>, StringAttr> copies;
  for (const Variant &variant : variants) {
    func::FuncOp own = entry.clone();
    symbols.insert(own);
    own.walk([&](LaunchOp launch) {
      auto kernel = symbols.lookup<func::FuncOp>(launch.getKernelAttr().getAttr());
      auto changed = variant.find(kernel.getName().str());
      ScheduleAttr schedule = changed == variant.end() ? scheduleOf(kernel) : changed->second;
      StringAttr &name = copies[{kernel, schedule}];
      if (!name) {
        func::FuncOp copy = kernel.clone();
        copy->setDiscardableAttr(attr::Schedule, schedule);
        name = symbols.insert(copy);
        originals[name.str()] = kernel.getName();
      }
      launch.setKernelAttr(FlatSymbolRefAttr::get(name));
    });
  }
  symbols.erase(entry);
  for (const auto &[copy, original] : originals)
    if (Operation *kernel = symbols.lookup(original))
      symbols.erase(kernel);
}

} // namespace

Trial::Trial(Driver &driver, ModuleOp module, ArrayRef<Variant> variants, Clock clock) {
  OwningOpRef<ModuleOp> copy = module.clone();
  spreadVariants(*copy, variants, originals);
  compiled = driver.generate(*copy);
  tensors.emplace(
      compiled,
      createExecutor(compiled, {.threads = driver.options().threads,
                                .profile = clock == Clock::EachKernel ? &profile : nullptr}));
  tensors->prepare(llvm::to_vector_of<const Entry *>(llvm::make_pointer_range(compiled.entries)));
  resetArguments();
}

void Trial::resetArguments() {
  setRandomArguments(*tensors, entry(0));
  for (auto [index, info] : llvm::enumerate(entry(0).arguments))
    if (info.role == Role::State)
      tensors->fill(entry(0), index, info.defaultValue.value_or(0));
}

double Trial::run(size_t variant) {
  int64_t start = nanoseconds();
  tensors->run(entry(variant));
  tensors->wait();
  return secondsSince(start);
}

KernelTimes Trial::timeKernels(size_t variant) {
  profile.clear();
  run(variant);
  KernelTimes times;
  for (const Profile::Row &row : profile.rows())
    if (auto original = originals.find(row.name); original != originals.end())
      times[original->second] = row.seconds;
  return times;
}

} // namespace nc
