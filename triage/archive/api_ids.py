"""Chooses the id table that the records fit, since ids have moved without a version change."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from triage.archive import tables
from triage.archive.framing import ID_COUNT
from triage.archive.launches import LAUNCH_APIS, has_launch_format, is_whole_launch
from triage.wording.notes import Note
from triage.wording.statement import Statement

FIRST_STABLE_VERSION = 5
_STABLE_IDS = 543
"""From version 5 these never move. The nine compiler ids always come last."""
_COMPILER_IDS = 9
_MAX_NEW_IDS = 1024

Samples = Mapping[tuple[int, int], bytes | None]
Table = Sequence[str | None]


class ApiIds(Struct, frozen=True):
    tables: tuple[str, ...]
    names: tuple[str | None, ...]
    """By id. None where the tables that fit disagree, so that nothing is decoded on a guess."""
    warnings: tuple[Statement, ...]

    def name(self, api_id: int) -> str:
        return (self.names[api_id] if api_id < len(self.names) else None) or f"unknown_{api_id}"

    def select(self, is_wanted: Callable[[str], bool]) -> list[bool]:
        """Say of each possible id whether it is wanted. Those past any table share an answer."""
        named = [is_wanted(self.name(api_id)) for api_id in range(2 * _MAX_NEW_IDS)]
        return named + [is_wanted("unknown_")] * (ID_COUNT - len(named))

    @property
    def settles_common_ids(self) -> bool:
        # The two oldest tables differ only from here up, and no record may ever part them.
        return None not in self.names[:515]


def choose_ids(version: int, samples: Samples) -> ApiIds:
    candidates = _candidates(version, samples)
    fits = {name: _fits(table, version, samples) for name, table in candidates.items()}
    best = max(sum(fit.values()) for fit in fits.values())
    winners = [name for name, fit in fits.items() if sum(fit.values()) == best]
    names = _agreed([candidates[name] for name in winners])
    misfits = sorted({api_id for (api_id, _), fit in fits[winners[0]].items() if fit < 0})
    warnings = []
    if version > tables.newest_version():
        warnings.append(Note.NEWER_FORMAT(version=version, newest=tables.newest_version()))
    if misfits and best <= 0 and version < FIRST_STABLE_VERSION:
        return ApiIds((), (), (*warnings, Note.NO_ID_TABLE()))
    if misfits:
        warnings.append(Note.UNKNOWN_IDS(ids=misfits, table=winners[0]))
    seen = sorted({api_id for api_id, _ in samples if api_id < len(names)})
    if disputed := [api_id for api_id in seen if names[api_id] is None and len(winners) > 1]:
        warnings.append(Note.ID_TABLES_TIE(tables=winners, ids=disputed))
    return ApiIds(tuple(winners), names, tuple(warnings))


def _candidates(version: int, samples: Samples) -> dict[str, Table]:
    found: dict[str, Table] = {name: tables.id_table(name) for name in tables.table_names(version)}
    if any(-1 not in _fits(table, version, samples).values() for table in found.values()):
        return found
    if version < FIRST_STABLE_VERSION:
        early = (*tables.table_names(3), *tables.table_names(4))
        return {name: tables.id_table(name) for name in early}
    # A branch or a later release: the compiler's records show where its last nine ids start.
    newest = tables.id_table(tables.table_names(tables.newest_version())[-1])
    stable, compiler = newest[:_STABLE_IDS], newest[-_COMPILER_IDS:]
    for api_id, length in samples:
        for position, api in enumerate(compiler):
            new_ids = api_id - position - _STABLE_IDS
            sizes = [layout.record_size for layout in tables.layouts(api)]
            if length in sizes and 0 <= new_ids < _MAX_NEW_IDS:
                table = (*stable, *[None] * new_ids, *compiler)
                found[f"stable_{len(table)}"] = table
    return found or {"stable": stable}


def _fits(table: Table, version: int, samples: Samples) -> dict[tuple[int, int], int]:
    """Score each id and length: 1 if it fits the table, -1 if it contradicts it, else 0."""
    return {
        (api_id, length): _fit(table[api_id], length, version, data) if api_id < len(table) else -1
        for (api_id, length), data in samples.items()
    }


def _fit(api: str | None, length: int, version: int, record: bytes | None) -> int:
    if api is None:
        return 0
    if api in LAUNCH_APIS and has_launch_format(api, length, version):
        return 0 if record is None else 1 if is_whole_launch(record) else -1
    sizes = [layout.record_size for layout in tables.layouts(api)]
    if not sizes:
        return 0
    if length in sizes:
        return 1
    # Snapshots follow a graph launch in newer formats.
    return 0 if api.startswith("hipGraphLaunch") and length > sizes[0] and version > 4 else -1


def _agreed(candidates: list[Table]) -> tuple[str | None, ...]:
    length = max(map(len, candidates))
    columns = zip(*([*table, *[None] * (length - len(table))] for table in candidates), strict=True)
    return tuple(column[0] if len(set(column)) == 1 else None for column in columns)
