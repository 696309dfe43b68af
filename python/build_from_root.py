"""The build backend of the repository's root, for a pip that was pointed at this folder."""

import os
from pathlib import Path

from scikit_build_core.build import *  # noqa: F403

os.chdir(Path(__file__).resolve().parent.parent)
