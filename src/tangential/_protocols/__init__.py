"""Differentiable types, their tangents and the algebra on them, in plain Python.

The classes call the walks, and the walks build the classes. So a walk that builds one reaches it through this package,
as `protocols.Fill`, which is looked up only when it runs.
"""

from .algebra import (
    AdditiveArithmetic,
    Algebra,
    ElementaryFunctions,
    PointwiseMultiplicative,
    VectorProtocol,
    inner,
    norm,
)
from .conformance import check_algebra, conforms
from .derive import fieldwise_tangent_type, tangent_type
from .differentiable import Differentiable
from .fields import FieldRole, annotation_role, omits_empty_field, tangent_fields, why_absent
from .fill import Fill
from .flattening import flatten, key_paths, manifold_paths
from .graph import has_tangent
from .hints import FloatingPoint, Matrix, NoDerivative, Tensor, Vector
from .leafwise import memberwise, sum_over_leaves
from .members import ClassProperty, InstanceProperty
from .moving import move, move_fields, moved, sum_tied
from .paths import KeyPath, StructureError
from .structs import is_manifold, is_mutable, is_struct, new_struct, stored_fields
from .tangents import (
    DictTangent,
    ListTangent,
    NamedTupleTangent,
    StructTangent,
    Tangent,
    TupleTangent,
    as_tangent,
    field_order,
)
from .zeros import uniform, zero_tangent_vector, zero_tangent_vector_initializer
