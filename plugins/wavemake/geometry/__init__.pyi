from .assembly import assemble as assemble
from .crystfel import read_geom as read_geom
from .curved import curved_detector as curved_detector
from .detector import Detector as Detector
from .detector import Panel as Panel
from .detector import Sensor as Sensor
from .dials import read_expt as read_expt
from .euxfel import from_extra_geom as from_extra_geom
