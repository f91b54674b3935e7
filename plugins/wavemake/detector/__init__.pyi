from .correct import CorrectedStack as CorrectedStack
from .correct import Corrector as Corrector
from .correct import correct_dssc as correct_dssc
