"""Makes `import stream_rec` load the whole product if that is installed, and else the client's part of it.

A `.pth` file would do, but Python does not read those in a folder made by `pip install --target`.
"""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

# The client's own folder comes last, even if its `.pth` file has put it on the path.
_own = os.path.join(os.path.dirname(__file__), "stream_rec_client")
_specs = (PathFinder.find_spec(__name__, [place]) for place in sorted([*sys.path, _own], key=_own.__eq__))
_package = next(spec for spec in _specs if spec and spec.loader and spec.submodule_search_locations)
sys.modules[__name__] = module_from_spec(_package)
_package.loader.exec_module(sys.modules[__name__])
