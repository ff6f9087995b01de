from .base import OnlineAnalysis as OnlineAnalysis
from .by_trial import TrialAnalysis as TrialAnalysis
from .by_trial import TrialData as TrialData
