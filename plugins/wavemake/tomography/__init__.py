"""Travel-time tomography and earthquake relocation."""

import lazy_loader

# Rules and drivers import this package too, and must not pay for Numba or xarray.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
