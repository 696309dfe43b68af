#include "driver/commands/CompileCommand.h"

#include "dialect/Attributes.h"
#include "driver/Inspect.h"
#include "driver/Model.h"
#include "driver/ModuleText.h"
#include "driver/Report.h"
#include "driver/Stopwatch.h"
#include "driver/page/Page.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/support/Files.h"
#include "runtime/support/Inputs.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BuryPointer.h"

#include <unistd.h>

using namespace mlir;
namespace fs = std::filesystem;

namespace nc {
namespace {

void write(const std::string &path, StringRef bytes) {
  if (path != "-") {
    writeFile(path, bytes);
    return;
  }
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size() || std::fflush(stdout))
    throw Error(std::string("cannot write to standard output: ") + std::strerror(errno));
}

void checkEmit(const TargetInfo &target, const std::string &kind) {
  if (kind != "llvm" && kind != target.assembly)
    throw UsageError(llvm::formatv("--target {0} can --emit llvm or {1}, not {2}", target.name,
                                   target.assembly, kind));
}

std::string defaultOutput(const std::string &model, StringRef emit) {
  StringRef extension = emit.empty() ? "ncx" : emit == "llvm" ? "ll" : emit == "asm" ? "s" : emit;
  return fs::path(model).replace_extension(extension.str());
}

SmallVector<func::FuncOp> kernelsOf(ModuleOp module) {
  return llvm::filter_to_vector(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
    return function->hasAttr(attr::Kernel);
  });
}

void exportStableHlo(const Model &model, CompileOptions options, CompileOutputs outputs) {
  const std::string &name = model.name();
  if (!outputs.emit.empty() || !outputs.report.empty() || !outputs.html.empty() ||
      !options.arch.empty())
    throw UsageError("a StableHLO module is text for any device, and has no kernels yet; leave out "
                     "--arch, --emit, --report and --html");
  if (options.entries.size() > 1)
    throw UsageError("a StableHLO module holds one entry; give --entry once");
  if (outputs.path.empty())
    outputs.path = defaultOutput(name, "stablehlo.mlir");
  Driver driver(options);
  checkOutputs({outputs.path});
  OwningOpRef<ModuleOp> module = driver.load(model);
  auto entries = llvm::filter_to_vector(module->getOps<func::FuncOp>(),
                                        [](func::FuncOp function) { return function.isPublic(); });
  if (entries.size() != 1) {
    if (llvm::none_of(entries, [](func::FuncOp entry) { return entry.getName() == "train_step"; }))
      throw UsageError(name + " has no train_step; name the entry to export with --entry");
    options.entries = {"train_step"};
    return exportStableHlo(model, options, outputs);
  }
  write(outputs.path, StringRef(driver.compile(*module).code).drop_back());
  if (options.timing)
    llvm::errs() << driver.stopwatch().table();
}

} // namespace

void runCompile(const std::string &name, CompileOptions options, CompileOutputs outputs) {
  Stopwatch started;
  Model model(name, options.settings);
  started.lap("reading " + name);
  if (model.dump())
    options = model.dump()->withDevice(options);
  else if (options.target.empty())
    options.target = CompileOptions().target;
  const TargetInfo &target = targetOf(options);
  if (target.interprets())
    throw UsageError("--target reference interprets a model and writes no code; use it with "
                     "`ncc run`, `ncc bench` or `ncc train`");
  if (options.threads && !target.takesThreads)
    throw UsageError("the code of --target " + options.target +
                     " does not depend on --threads; leave it out");
  if (target.exports())
    return exportStableHlo(model, options, outputs);
  if (!outputs.emit.empty())
    checkEmit(target, outputs.emit);
  else if (outputs.path == "-" && isatty(STDOUT_FILENO))
    throw UsageError("a .ncx is not text; name a file with -o, or add --emit asm");
  else if (StringRef(outputs.path).ends_with(".mlir"))
    throw UsageError("-o names a .mlir, but this command writes a .ncx; use `ncc trace`");
  if (outputs.path.empty())
    outputs.path = defaultOutput(name, outputs.emit);

  auto owner = std::make_unique<Driver>(options, started);
  Driver &driver = *owner;
  // The program ends next, and taking a context apart is slow.
  llvm::BuryPointer(std::move(owner));
  Stopwatch &stopwatch = driver.stopwatch();
  checkOutputs({outputs.path, outputs.report, outputs.html});

  Artifact artifact;
  std::string text;
  std::string html;
  if (outputs.emit.empty() && outputs.html.empty()) {
    artifact = driver.build(model, Source::Keep);
  } else {
    OwningOpRef<ModuleOp> module = driver.load(model);
    Page page(name);
    PassHook record = [&](StringRef pass, ModuleOp current) {
      if (!outputs.html.empty()) {
        page.addPass(pass, printModule(current, Origins::All));
        stopwatch.lap("printing");
      }
    };
    record("source", *module);
    driver.lower(*module, record);
    if (outputs.emit.empty() || !outputs.report.empty() || !outputs.html.empty())
      artifact = driver.generate(*module);
    if (outputs.emit.empty())
      artifact.source = model.source();
    else
      text = driver.print(kernelsOf(*module),
                          outputs.emit == "llvm" ? CodeText::Llvm : CodeText::Assembly);
    if (!outputs.html.empty()) {
      for (func::FuncOp kernel : kernelsOf(*module))
        page.addKernel(kernel.getName(), printModule(kernel, Origins::All), driver.print(kernel));
      html = page.render(artifact, driver.remarks());
    }
    stopwatch.lap("printing");
  }

  if (outputs.emit.empty())
    driver.backend().completeForFile(artifact);
  double seconds = stopwatch.seconds();
  write(outputs.path, outputs.emit.empty() ? serializeArtifact(artifact) : text);
  if (!outputs.report.empty())
    write(outputs.report, renderReport(artifact, seconds));
  if (!outputs.html.empty())
    write(outputs.html, html);
  stopwatch.lap("writing");
  if (options.timing)
    llvm::errs() << stopwatch.table();
  if (outputs.path != "-" && isatty(STDERR_FILENO))
    llvm::errs() << llvm::formatv("wrote {0} in {1:f2} s\n", outputs.path, stopwatch.seconds());
}

void runTrace(const std::string &name, const CompileOptions &options, const std::string &output) {
  Model model(name, options.settings);
  checkOutputs({output});
  MLIRContext context(MLIRContext::Threading::DISABLED);
  Reporter reporter(context);
  ModelModule loaded = model.load(context, reporter, options.entries);
  // Text that needs no change keeps its comments, and the lines that an artifact's messages name.
  bool isUnchanged = !model.config() && options.settings.empty() && options.entries.empty() &&
                     (!loaded.hasDerivedEntries || model.artifact());
  write(output, isUnchanged ? model.text() : printModule(*loaded.module, Origins::Traced));
}

} // namespace nc
