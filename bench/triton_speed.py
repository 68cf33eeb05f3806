"""Prints the seconds of one launch of each workload, as JSON.

Usage: triton_speed.py interpreter|GPU "FUNCTION SIZE..."...
"""

import json
import os
import sys
import timeit

import wavetap


def fastest_launch(call: str) -> float:
    # `triton.jit` asks whether to interpret when the kernels are defined.
    import triton_kernels

    name, *sizes = call.split()
    workload = getattr(triton_kernels, name)(*map(int, sizes))
    workload.launch()
    times: list[float] = []
    while sum(times) < 2:
        times.append(timeit.timeit(workload.launch, number=1))
    workload.check()
    return min(times)


if __name__ == "__main__":
    if sys.argv[1] == "interpreter":
        os.environ["TRITON_INTERPRET"] = "1"
    else:
        wavetap.triton.activate(sys.argv[1])
    print(json.dumps({call: fastest_launch(call) for call in sys.argv[2:]}))
