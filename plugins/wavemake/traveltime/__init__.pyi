from .patterns import checker as checker
from .patterns import sinusoid as sinusoid
from .solve import first_arrivals as first_arrivals
