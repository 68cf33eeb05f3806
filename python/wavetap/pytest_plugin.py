"""`pytest --wavetap-gpu gfx942` runs a suite's Triton kernels on the emulator. Without that option, this does nothing."""

import importlib.util
from collections.abc import Generator
from typing import Any

import pytest

import wavetap
from wavetap.triton._session import error_listeners


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("wavetap", "running Triton kernels on wavetap's emulator of AMD GPUs")
    group.addoption("--wavetap-gpu", metavar="GPU", help="compile for this GPU, such as gfx942, and emulate it")
    group.addoption("--wavetap-check", action="store_true", help="find memory errors, races and uninitialised values")
    group.addoption(
        "--wavetap-suppressions",
        metavar="FILE",
        action="append",
        help="do not report the findings that this file names",
    )
    group.addoption("--wavetap-timeout", metavar="SECONDS", type=float, help="stop any launch that takes longer")
    group.addoption("--wavetap-shuffle", metavar="SEED", type=int, help="vary the order of workgroups and waves")
    group.addoption("--wavetap-threads", metavar="N", type=int, help="the most host threads for a launch")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A `conftest.py` often asks for the GPU as it is imported, so the driver must be there first."""
    _activate(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    """The workers of pytest-xdist, and a run that loads this plugin late, only have their options now."""
    if not config.pluginmanager.has_plugin(_Watcher.NAME):
        _activate(config, config.option)


def _activate(config: pytest.Config, options: Any) -> None:
    if options.wavetap_gpu is None:
        given = [
            name for name, value in vars(options).items() if name.startswith("wavetap_") and value not in (None, False)
        ]
        if given:
            raise pytest.UsageError(f"--{given[0].replace('_', '-')} needs --wavetap-gpu, such as --wavetap-gpu gfx942")
        return
    try:
        wavetap.triton.activate(
            options.wavetap_gpu,
            check=options.wavetap_check,
            suppressions=options.wavetap_suppressions,
            timeout=options.wavetap_timeout,
            shuffle=options.wavetap_shuffle,
            threads=options.wavetap_threads,
            cuda_is_cpu=importlib.util.find_spec("torch") is not None,
        )
    except (wavetap.Error, OSError) as error:
        raise pytest.UsageError(f"wavetap: {error}") from error
    watcher = _Watcher(f"{options.wavetap_gpu}{', with checks' if options.wavetap_check else ''}")
    config.pluginmanager.register(watcher, _Watcher.NAME)
    config.add_cleanup(wavetap.triton.deactivate)
    config.add_cleanup(watcher.close)


class _Watcher:
    """Fails a test whose kernel had a finding, even if the test, a library or another thread has caught the exception.

    Only `pytest.raises` marks a finding as expected. A failed `device_assert` is left to the test, since a GPU reports
    that too.
    """

    NAME = "wavetap-watcher"

    def __init__(self, description: str) -> None:
        self._description = description
        self._unexpected: list[wavetap.FindingError] = []
        self._patches = pytest.MonkeyPatch()
        error_listeners.append(self._notice)

        raises = type(pytest.raises(Exception))
        leave = raises.__exit__

        def leave_and_excuse(context: Any, kind: Any, error: Any, traceback: Any) -> bool:
            __tracebackhide__ = True
            was_expected = leave(context, kind, error, traceback)
            if was_expected:
                self._forget(error)
            return was_expected

        self._patches.setattr(raises, "__exit__", leave_and_excuse)

    def close(self) -> None:
        error_listeners.remove(self._notice)
        self._patches.undo()

    def _notice(self, error: wavetap.FindingError) -> None:
        if any(finding.severity == "error" and finding.kind != "trap" for finding in error.findings):
            self._unexpected.append(error)

    def _forget(self, error: BaseException | None) -> None:
        self._unexpected = [other for other in self._unexpected if other is not error]

    def pytest_report_header(self) -> str:
        return f"wavetap {wavetap.__version__}: emulating {self._description}"

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        self._blame((yield).get_result())

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        if call.excinfo is not None:
            self._forget(call.excinfo.value)
        self._blame((yield).get_result())

    def _blame(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        errors, self._unexpected = self._unexpected, []
        if not errors:
            return
        text = "\n".join(str(finding) for error in errors for finding in error.findings)
        if report.failed:
            report.sections.append(("wavetap's findings", text))
        else:
            report.outcome, report.longrepr = "failed", f"{text}\nThe exception for this finding was caught."
            vars(report).pop("wasxfail", None)
