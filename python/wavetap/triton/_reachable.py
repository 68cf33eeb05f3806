"""Finds the tensors whose addresses a kernel is given as numbers, as in the tables of a grouped matrix product.

A GPU could reach all of its memory. Here a kernel only gets what its arguments lead to, so that a stray access is a
finding and cannot damage the interpreter. The search is slow, so it waits until a kernel has gone outside its tensors.
"""

import gc
import sys
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

from wavetap._arrays import lend_tensor
from wavetap._native import Argument
from wavetap.triton._values import unwrap

_LOWEST_ADDRESS = 1 << 16
"""Linux maps nothing below this. It keeps sizes and most indices from starting a search."""


def reachable_tensors(values: Iterable[object]) -> list[Argument]:
    torch = sys.modules.get("torch")
    if torch is None:
        return []
    pending = [address for value in values for address in _addresses_in(torch, unwrap(value))]
    if not pending:
        return []
    storages = _live_storages(torch)
    starts, found = sorted(storages), {}
    while pending:
        address = pending.pop()
        start = starts[bisect_right(starts, address) - 1] if starts else 0
        end, tensor = storages.get(start, (0, None))
        if start <= address < end and start not in found:
            found[start] = lend_tensor(tensor, "a tensor that a pointer leads to", is_exact=False)
            pending += _addresses_in(torch, tensor)
    return list(found.values())


def _addresses_in(torch: Any, value: Any) -> list[int]:
    if isinstance(value, torch.Tensor) and value.dtype in (torch.int64, torch.uint64):
        numbers = value.view(torch.int64)
        return list(numbers[(numbers >= _LOWEST_ADDRESS) & (numbers < 1 << 47)].unique().tolist())
    return [value] if isinstance(value, int) and value >= _LOWEST_ADDRESS else []


def _live_storages(torch: Any) -> dict[int, tuple[int, Any]]:
    """The end of each storage on the CPU, and one of its tensors, by its start."""
    storages: dict[int, tuple[int, Any]] = {}
    # `isinstance` would run the code of lazy proxies, some of which warn or import.
    for tensor in (it for it in gc.get_objects() if issubclass(type(it), torch.Tensor)):
        try:
            storage = tensor.untyped_storage()
            start, end = storage.data_ptr(), storage.data_ptr() + storage.nbytes()
            if tensor.is_cpu and tensor.numel() and start and end > storages.get(start, (start,))[0]:
                storages[start] = end, tensor
        except RuntimeError:
            # Sparse and fake tensors have no bytes to point to.
            continue
    return storages
