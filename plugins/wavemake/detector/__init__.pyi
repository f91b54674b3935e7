from .constants import Constants as Constants
from .corrector import Corrector as Corrector
from .corrector import correct as correct
from .darks import calibrate as calibrate
from .flags import Flag as Flag
from .results import CorrectedStack as CorrectedStack
