"""Prepares a long log's next blocks in other threads. RE2 lets go of the interpreter's lock."""

from collections import deque
from collections.abc import Iterator
from itertools import chain

from msgspec import Struct

from triage.logs.messages import LOOKAHEAD, keyword_finder
from triage.logs.runtime_trace.syntax import holds_mark
from triage.logs.unpacking import BLOCK_SIZE, Readable, UnreadableRest, iter_blocks
from triage.logs.wrappers import unwrap_block
from triage.regex import linear

_THREADS, _MOST_AHEAD = 2, 4
# A launcher can tear a line. Each of these starts with a literal, which RE2 finds at once.
_BREAK_INTO_A_TRACE = (
    rb"Memory (?:access|Fault)",
    rb"HSA_STATUS",
    rb"HW Exception",
    rb"\[repeated ",
)


class Block(Struct, frozen=True):
    text: bytes
    is_wrapped: bool = False
    """It is a runtime trace that can be read as it is."""
    is_quiet: bool = False
    """It is whole lines, of which none has a keyword."""


class Blocks:
    def __init__(self, stream: Readable) -> None:
        self.rest = b""
        """What was too short for a last block, still wrapped."""
        self.why_cut: str | None = None
        self._stream = stream

    def __iter__(self) -> Iterator[Block]:
        texts = self._iter_texts()
        if (first := next(texts, None)) is None:
            return
        # It takes time to import, and most logs are shorter than a block.
        from concurrent.futures import Future, ThreadPoolExecutor

        ahead: deque[Future[Block]] = deque()
        with ThreadPoolExecutor(_THREADS) as threads:
            for text in chain([first], texts):
                try:
                    ahead.append(threads.submit(_prepared, text))
                except RuntimeError:  # A login node may allow no more threads.
                    texts = chain([text], texts)
                    break
                if len(ahead) > _MOST_AHEAD:
                    yield ahead.popleft().result()
            yield from (each.result() for each in ahead)
        yield from map(_prepared, texts)

    def _iter_texts(self) -> Iterator[bytes]:
        pieces: list[bytes | memoryview] = []
        size = 0
        try:
            for piece in iter_blocks(self._stream):
                size += len(piece)
                if size < BLOCK_SIZE:
                    pieces.append(piece)
                    continue
                # A line without end is passed on in parts rather than held whole.
                end = piece.rfind(b"\n") + 1 or len(piece)
                yield b"".join((*pieces, memoryview(piece)[:end]))
                pieces, size = [piece[end:]], 0
        except UnreadableRest as error:
            self.why_cut = str(error)
        self.rest = b"".join(pieces)


def _prepared(wrapped: bytes) -> Block:
    if _may_skip_trace(wrapped):
        return Block(wrapped, is_wrapped=True)
    text = unwrap_block(wrapped)
    is_whole = len(text) >= LOOKAHEAD and text.endswith(b"\n")
    return Block(text, is_quiet=is_whole and not keyword_finder().search(text))


def _may_skip_trace(text: bytes) -> bool:
    """Whether no report can be inside a trace line, and none is in an encoding of its own."""
    if not holds_mark(text) or b"\0" in text or b"\xa0" in text:
        return False
    return not any(linear(expression).search(text) for expression in _BREAK_INTO_A_TRACE)
