"""Matrix products in bfloat16 or int8."""

from ragc.transforms.narrowing.products import narrow_products

__all__ = ["narrow_products"]
