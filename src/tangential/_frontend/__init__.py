"""Finding source, and specializing it into IR.

The modules that trace Python call one another, so they import one another whole. Those that differentiate build on
them, and are reached from them through this package, as `frontend.rules`, which is looked up only when it runs.
"""

from tangential._frontend import calls as calls

# isort: split
from tangential._frontend import derivatives as derivatives
from tangential._frontend import flattening as flattening
from tangential._frontend import helpers as helpers
from tangential._frontend import iterators as iterators
from tangential._frontend import itertools_module as itertools_module
from tangential._frontend import number_functions as number_functions
from tangential._frontend import python_functions as python_functions
from tangential._frontend import rules as rules
from tangential._frontend import sets as sets
from tangential._frontend import solver_functions as solver_functions
from tangential._frontend import standard_modules as standard_modules
from tangential._frontend import statistics_module as statistics_module
from tangential._frontend import tables as tables
from tangential._frontend import ties as ties
