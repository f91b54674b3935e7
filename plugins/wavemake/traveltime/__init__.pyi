from .model import load_model as load_model
from .patterns import checker as checker
from .patterns import sinusoid as sinusoid
from .solve import arrival_times as arrival_times
from .solve import first_arrivals as first_arrivals
from .solve import ray_paths as ray_paths
from .solve import travel_times as travel_times
