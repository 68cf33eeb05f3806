"""Finds the tensors whose addresses a kernel is given as numbers, as in the tables of a grouped matrix product.

A GPU could reach all of its memory. Here a kernel only gets what its arguments lead to, so that a stray access is a
finding and cannot damage the interpreter. The search is slow, so it waits until a kernel has gone outside its tensors.
"""

import gc
import sys
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from wavetap._arrays import Unusable, lend_tensor
from wavetap._native import Argument
from wavetap.triton._values import unwrap

_LOWEST_ADDRESS = 1 << 16
"""Linux maps nothing below this. It keeps sizes and most indices from starting a search."""


def reachable_tensors(values: Iterable[object]) -> list[Argument]:
    torch = sys.modules.get("torch")
    if torch is None:
        return []
    addresses = sorted(address for value in values for address in _addresses_in(torch, unwrap(value)))
    others, found = _live_storages(torch) if addresses else {}, []
    while addresses:
        # Storages can lie within each other, so an address can lead to several.
        hit = [span for span in others if bisect_left(addresses, span[0]) < bisect_left(addresses, span[1])]
        tensors = [others.pop(span) for span in hit]
        found += [lend_tensor(tensor, "a tensor that a pointer leads to", is_exact=False) for tensor in tensors]
        addresses = sorted(address for tensor in tensors for address in _addresses_in(torch, tensor))
    return found


def _addresses_in(torch: Any, value: Any) -> list[int]:
    if isinstance(value, torch.Tensor) and value.dtype in (torch.int64, torch.uint64):
        numbers = value.view(torch.int64)
        return list(numbers[(numbers >= _LOWEST_ADDRESS) & (numbers < 1 << 47)].unique().tolist())
    return [value] if isinstance(value, int) and value >= _LOWEST_ADDRESS else []


def _live_storages(torch: Any) -> dict[tuple[int, int], Any]:
    """One tensor of each storage on the CPU, by the storage's start and end."""
    storages = {}
    for tensor in live_instances(torch.Tensor):
        # Sparse, fake and uninitialised tensors have no bytes to point to, and each kind says so in its own way.
        with suppress(RuntimeError, ValueError, Unusable):
            if tensor.is_cpu and tensor.numel():
                lend_tensor(tensor, "", is_exact=False)
                storage = tensor.untyped_storage()
                storages[storage.data_ptr(), storage.data_ptr() + storage.nbytes()] = tensor
    return storages


def live_instances(cls: type) -> list[Any]:
    # `isinstance` would run the code of lazy proxies, some of which warn or import.
    return [it for it in gc.get_objects() if issubclass(type(it), cls)]
