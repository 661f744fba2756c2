"""What a finding says of a failure's cause."""

from triage.wording.statement import Template


class Because(Template):
    RACE = """It failed in {failed} of {runs} replays without waits, and in none of {passed} that
        waited after each launch. So it depends on timing, as a race between streams does."""
    FILL = """It failed in {failed} of {runs} replays with fresh memory filled with another byte,
        and in none of {passed} with zeros. So something reads bytes that nothing in the archive
        wrote: the program's bug, or a write that the capture missed."""
    OVERRUN = """An access fell in the unmapped gap that playback put behind a {what} which the work
        was given. Without the gap it can go unnoticed, and a read whose value is unused is
        harmless."""
    OVERRUN_OF_A_STALE_BLOCK = """An access fell in the unmapped gap that playback put behind a
        tensor block which the work was given. The region records do not reach that launch, so the
        tensor may have had another size by then."""
    ONLY_WITH_GUARDS = """It had a memory fault in {failed} of {runs} replays with unmapped gaps
        behind memory, and in none of {passed} without, as an overrun does. The log has no address
        that would show which gap."""
    GONE_WHEN_SERIALIZED = """It failed in {failed} of {runs} runs as it is, and in none of {passed}
        with one kernel or copy at a time. So it depends on timing, as a race does."""
    GONE_WITHOUT_CACHES = """It failed in {failed} of {runs} runs with the allocators' caches on,
        and in none of {passed} with them off. So it depends on where buffers lie, or on memory
        being reused with no wait."""
    COLLECTIVES_DIFFER = """Every rank has to launch the same collectives in the same order, and one
        did not."""
