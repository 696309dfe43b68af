// The files of a training run: checkpoints that are whole or absent, and the log of metrics.
#pragma once

#include "harness/train/Checkpoint.h"
#include "harness/train/Metrics.h"

namespace nc {

class RunFolder {
public:
  /// Makes the folder and locks it against other runs. If it is new and stays empty, it goes again.
  explicit RunFolder(std::string path);
  ~RunFolder();
  RunFolder(const RunFolder &) = delete;
  RunFolder &operator=(const RunFolder &) = delete;

  const std::string &path() const { return root; }
  bool holdsRun() const;
  /// The checkpoints, newest first.
  std::vector<std::string> checkpoints() const;

  /// Throws if a run here, or with `willClear` the removal of the last one, would cost an input.
  void checkInputs(bool willClear) const;

  /// The options that the run was last given, as JSON. They are no part of any checkpoint.
  std::optional<std::string> readOptions() const;
  void writeOptions(const std::string &text);

  /// Removes the files of a run, and no others.
  void clear();
  /// Goes back to `step`: later checkpoints are renamed to NAME.damaged, and later metrics dropped.
  void rewind(int64_t step);

  /// Returns the new checkpoint, which is on disk by then. If it throws, nothing has changed.
  std::string save(const Checkpoint &checkpoint);
  /// Removes the older checkpoints, except one that holds an input.
  void keepNewest(int64_t count);

  /// Replaces the last line if that is of the same step.
  void log(const StepMetrics &line);
  const std::vector<StepMetrics> &metrics() const { return lines; }

private:
  void removeLeftovers();
  void rewriteMetrics();

  std::string root;
  bool isNew = false;
  int lock = -1;
  std::vector<StepMetrics> lines;
};

} // namespace nc
