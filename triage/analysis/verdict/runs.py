"""Splits a log into runs.

Playback's stdout arrives when it exits, after all of its stderr, so a banner does not mark a
start. Only a second banner, or new trouble after an ending, does.
"""

from dataclasses import dataclass, field
from functools import cached_property

from triage.model.observations import Log, Observation, Sign, Trace, to_number

_CONTEXT = (
    Sign.FACT,
    Sign.CAVEAT,
    Sign.BANNER,
    Sign.LOADED,
    Sign.SANITIZER_SITE,
    Sign.NULLED_POINTER,
    Sign.UNCHECKED_READBACK,
)
_AFTERMATH = (
    Sign.SIGNAL,
    Sign.EXIT,
    Sign.TIME_LIMIT,
    Sign.STALL,
    Sign.GAVE_UP,
    Sign.UNSPECIFIED_ERROR,
)


@dataclass
class Run:
    observations: list[Observation] = field(default_factory=list)

    def having(self, *signs: Sign) -> list[Observation]:
        return [observation for observation in self.observations if observation.sign in signs]

    def all_values(self, key: str) -> list[str]:
        return [seen.values[key] for seen in self.observations if key in seen.values]

    def value(self, key: str) -> str | None:
        """The last one printed."""
        return next(reversed(self.all_values(key)), None)

    def number(self, key: str) -> int | None:
        return to_number(self.value(key))

    @cached_property
    def trace(self) -> Trace:
        return next((seen.trace for seen in reversed(self.observations) if seen.trace), Trace())

    @property
    def is_replay(self) -> bool:
        return any(observation.from_playback for observation in self.observations)

    @property
    def has_passed(self) -> bool:
        return bool(self.having(Sign.PASS))

    @property
    def is_multi_threaded(self) -> bool:
        return self.trace.multi_threaded or self.value("mode") == "multi-threaded"

    @property
    def waits_after_launches(self) -> bool:
        flags = (self.value("command") or "").split()
        return self.trace.waits_seen or "--sync-after-launch" in flags


def split_runs(log: Log) -> list[Run]:
    splitter = _Splitter()
    for observation in log.observations:
        splitter.add(observation)
    return splitter.runs


class _Splitter:
    def __init__(self) -> None:
        self.runs: list[Run] = []
        self._start([])

    def add(self, observation: Observation) -> None:
        sign = observation.sign
        is_reload = sign is Sign.LOADED and Sign.TRACE in self._signs
        if sign is Sign.RUN_START or is_reload or observation.values.get("banner") in self._banners:
            self._start([])
        elif self._is_another_run(observation):
            self._start(self._take_trailing_context())
        self._keep(observation)

    def _is_another_run(self, observation: Observation) -> bool:
        sign = observation.sign
        if sign in _CONTEXT or (self._supervised and not self._closed):
            return False
        if observation.trace and observation.trace.restarted:
            return True
        if sign is Sign.PASS:
            return self._ended or bool(self._signs - {Sign.TRACE, Sign.GAVE_UP})
        if sign in _AFTERMATH:
            # Other ranks go on dying of the first failure, and a wrapper reports it again.
            only_a_signal = self._signs - {Sign.TRACE} == {Sign.SIGNAL}
            starts_anew = self._closed and observation.from_playback and sign is not Sign.EXIT
            return starts_anew or (self._ended and only_a_signal and sign is Sign.TIME_LIMIT)
        if sign is Sign.MISMATCH and Sign.FAIL in self._signs and not self._closed:
            return False
        return self._ended

    def _start(self, carried: list[Observation]) -> None:
        if not self.runs or self.runs[-1].observations:
            self.runs.append(Run())
        self._signs: set[Sign] = set()
        self._banners: set[str] = set()
        self._ended = self._closed = self._supervised = False
        for observation in carried:
            self._keep(observation)

    def _keep(self, observation: Observation) -> None:
        self.runs[-1].observations.append(observation)
        if observation.sign is Sign.RUN_START:
            self._supervised = True
        elif observation.sign not in _CONTEXT:
            self._signs.add(observation.sign)
        if "banner" in observation.values:
            self._banners.add(observation.values["banner"])
        self._ended |= observation.ends_run
        # Only the supervisor's own last word says for sure that nothing more belongs to the run.
        self._closed |= (
            observation.from_playback and observation.ends_run and (observation.sign in _AFTERMATH)
        )

    def _take_trailing_context(self) -> list[Observation]:
        """What came after the last run's last word belongs to the next."""
        observations = self.runs[-1].observations
        keep = len(observations)
        while (
            keep and observations[keep - 1].sign in _CONTEXT and not observations[keep - 1].ends_run
        ):
            keep -= 1
        carried = observations[keep:]
        del observations[keep:]
        return carried
