"""The stages of the hardware check, in the order in which they run."""

STAGES = ["headline", "calibration", "parity", "ops", "older", "nccl", "sanitizer", "steps",
          "kernels", "sweep", "tune", "threads"]  # fmt: skip
