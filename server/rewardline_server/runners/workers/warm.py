"""Imported once by the fork server, so that a new worker starts in milliseconds."""

import gc
import os

import rewardline.commands.main  # noqa: F401  (multiprocessing runs the command's script again in each child)
import rewardline_server.rewards.all
import rewardline_server.runners.workers.main  # noqa: F401
from rewardline_server.rewards.math import quantities, symbolic

symbolic.warm_up()
quantities.unit_registry()
os.environ.pop("PYTHONSAFEPATH", None)  # it was set for this process's start, not for what plug-ins run
gc.freeze()  # collections would touch every page, and end their sharing between workers
