"""Stand-ins for the events and streams with which programs time a GPU and wait for it."""

import time


class Event:
    """A point in time, like `torch.cuda.Event`. Launches have ended when they return, so there is nothing to wait for."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        self._seconds = 0.0

    def record(self, stream: object = None) -> None:
        self._seconds = time.perf_counter()

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end: "Event") -> float:
        return (end._seconds - self._seconds) * 1000


class Stream:
    """Like `torch.cuda.Stream`. Nothing is ever pending on it."""

    cuda_stream = 0

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def synchronize(self) -> None:
        pass

    def wait_stream(self, stream: "Stream") -> None:
        pass

    def wait_event(self, event: Event) -> None:
        pass
