from .crystfel import read_geom as read_geom
from .detector import Detector as Detector
from .detector import Panel as Panel
from .detector import Sensor as Sensor
