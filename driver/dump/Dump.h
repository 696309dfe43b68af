// The files of --dump-dir, from each of which a compile can continue.
//
//   // After nc-fuse. To continue: ncc dumps/15-nc-fuse.mlir
//   // nc.dump {"options":{"target":"cpu",...},"passesLeft":4,...}
//   module { ... }
//   // nc.origin eJzs...
//
// The second line is where the pipeline stood. The last packs what an artifact holds but a readable
// module leaves out: the model's source, and the exact location of each op.
#pragma once

#include "dialect/ir/Schedule.h"
#include "driver/CompileOptions.h"

#include <map>
#include <optional>

namespace nc {

/// A place in a pipeline. It is counted from the end, since the first passes vary with the module.
struct PipelinePoint {
  /// The pass that has just run, and its number from 1.
  std::string pass;
  int64_t number = 0;
  int64_t passesLeft = 0;
};

/// What the result of a pipeline depends on, besides the module.
struct PipelineSetup {
  /// With the threads filled in.
  CompileOptions options;
  /// The back end's identity.
  std::string device;

  bool operator==(const PipelineSetup &other) const;
};

/// How a dump differs from what was written.
struct DumpEdits {
  struct Schedule {
    mlir::StringAttr kernel;
    mlir::FunctionType type;
    ScheduleAttr schedule;
  };

  /// Whether anything but schedules has changed. A pass relies on what those before it left, so
  /// such a module has to go through all of them.
  bool changesOps = false;
  std::vector<Schedule> schedules;
  /// Unset where it is not known which schedules are edited, and all are listed.
  bool areKnown = false;

  /// For a module that is no dump, but may hold kernels, as the output of ncc-opt does.
  static DumpEdits unknown(mlir::ModuleOp module);

  /// Gives the schedules to the kernels that were made again. Throws if an edited one is gone.
  void carryOver(mlir::ModuleOp module) const;
};

class Dump {
public:
  /// Nothing if `text` is no dump. Throws nc::Error if it is a damaged one.
  static std::optional<Dump> read(llvm::StringRef text, const std::string &name);

  /// Compares the parsed dump with what was written, and gives unchanged ops their locations back.
  DumpEdits restore(mlir::ModuleOp module) const;

  /// For `ncc DUMP`: `given`, with the dump's device and job unless it names others. An empty
  /// target names none.
  CompileOptions withDevice(CompileOptions given) const;
  /// For any command: `given`, with the dump's rules, threads and budget unless it names others.
  CompileOptions withChoices(CompileOptions given) const;

  PipelinePoint point;
  PipelineSetup setup;
  /// The text of the model that the compile began with. Empty if the last line was removed.
  std::string source;

private:
  std::string name;
  uint64_t opsChecksum = 0;
  /// As JSON.
  std::string locations;
  std::map<std::string, std::string> schedules;
};

class DumpWriter {
public:
  /// Makes the options' `dumpDir`, or throws.
  DumpWriter(PipelineSetup setup, std::string source);

  /// `text` is the printed module.
  void write(const PipelinePoint &point, mlir::ModuleOp module, llvm::StringRef text);

private:
  PipelineSetup setup;
  std::string source;
};

} // namespace nc
