# ruff: noqa: I001
# fmt: off
from tangential import interop as interop, layers as layers, losses as losses, manifolds as manifolds
from tangential import optimizers as optimizers
from tangential._declarations import ALL as ALL, ValueWithDifferential as ValueWithDifferential
from tangential._declarations import ValueWithPullback as ValueWithPullback, derivative as derivative
from tangential._declarations import differentiable as differentiable, transpose as transpose
from tangential._declarations.helpers import checkpointed as checkpointed, with_derivative as with_derivative
from tangential._declarations.helpers import without_derivative as without_derivative
from tangential._diagnostics import DifferentiationError as DifferentiationError
from tangential._diagnostics import DifferentiationWarning as DifferentiationWarning
from tangential._operators.checking import check as check
from tangential._operators.differences import check_gradient as check_gradient
from tangential._operators.explaining import explain as explain
from tangential._operators.operators import compiled as compiled, differential as differential, gradient as gradient
from tangential._operators.operators import hessian as hessian, hessian_vector_product as hessian_vector_product
from tangential._operators.operators import jacobian as jacobian, pullback as pullback
from tangential._operators.operators import trace_nonfinite as trace_nonfinite
from tangential._operators.operators import value_with_differential as value_with_differential
from tangential._operators.operators import value_with_gradient as value_with_gradient
from tangential._operators.operators import value_with_pullback as value_with_pullback, vmap as vmap
from tangential._portable import portable as portable
from tangential._protocols import AdditiveArithmetic as AdditiveArithmetic, Differentiable as Differentiable
from tangential._protocols import ElementaryFunctions as ElementaryFunctions, FloatingPoint as FloatingPoint
from tangential._protocols import KeyPath as KeyPath, Matrix as Matrix, NoDerivative as NoDerivative
from tangential._protocols import PointwiseMultiplicative as PointwiseMultiplicative, Tensor as Tensor
from tangential._protocols import Vector as Vector, VectorProtocol as VectorProtocol, conforms as conforms
from tangential._protocols import flatten as flatten, inner as inner, key_paths as key_paths
from tangential._protocols import manifold_paths as manifold_paths, move as move, moved as moved, norm as norm
from tangential._protocols import sum_tied as sum_tied, tangent_type as tangent_type
from tangential._protocols import zero_tangent_vector as zero_tangent_vector
from tangential._protocols import zero_tangent_vector_initializer as zero_tangent_vector_initializer
from tangential.fitting import least_squares as least_squares, minimize as minimize
from tangential.sharding import summed_value_with_gradient as summed_value_with_gradient
from tangential.storage import load as load, save as save
