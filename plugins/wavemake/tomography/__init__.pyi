from .solve import invert as invert
from .solve import misfit_and_gradient as misfit_and_gradient
from .solve import relocate as relocate
