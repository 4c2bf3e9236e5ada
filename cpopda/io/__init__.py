from cpopda.io.reading import read_trials
from cpopda.tuning.trials import Trials

__all__ = ["Trials", "read_trials"]
