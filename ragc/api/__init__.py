"""Arrays, graphs and `jit`: where tracing meets the compiler."""

from ragc.api.eager import EagerOperation
from ragc.ops.dispatch import eager

eager.runner = EagerOperation
