from cpopda.tuning.trials import Trials

__all__ = ["Trials"]
