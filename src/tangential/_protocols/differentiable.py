"""The `Differentiable` protocol."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from .derive import tangent_type
from .members import AnyDifferentiable, ClassProperty, InstanceProperty
from .moving import move_fields
from .zeros import zero_tangent_vector, zero_tangent_vector_initializer

# A type checker must let a manifold override these members with ordinary properties.
if TYPE_CHECKING:
    instance_property = property
else:
    instance_property = InstanceProperty


class Differentiable(AnyDifferentiable):
    """A type with a tangent, which is derived from its fields unless it defines `TangentVector` and `move` itself."""

    __slots__ = ()

    TangentVector: ClassVar[Any] = ClassProperty(tangent_type)

    def move(self, along: Any) -> None:
        """Move along a tangent, in place."""
        move_fields(self, along)

    @instance_property
    def zero_tangent_vector(self) -> Any:
        """A zero tangent shaped like this instance."""
        return zero_tangent_vector(self)

    @instance_property
    def zero_tangent_vector_initializer(self) -> Callable[[], Any]:
        """A function that makes that zero later. It holds shapes, and not this instance."""
        return zero_tangent_vector_initializer(self)
