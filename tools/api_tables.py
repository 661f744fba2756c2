"""Builds the package's API tables from `tools/tables/`, and adds upstream headers to those.

python -m tools.api_tables hrr_api_args.h    # add a format version, then `make generate`
"""

import csv
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).parent / "tables"
HEADER_SIZE = 32

_STRUCT_CODES = {"u8": "B", "u16": "H", "i32": "i", "u32": "I", "i64": "q", "u64": "Q"}
_STRUCT_CODES |= {"f32": "f", "f64": "d"}
_C_TYPES = {
    "uint8_t": ("u8", 1),
    "char": ("u8", 1),
    "uint16_t": ("u16", 2),
    "int32_t": ("i32", 4),
    "uint32_t": ("u32", 4),
    "float": ("f32", 4),
    "int64_t": ("i64", 8),
    "uint64_t": ("u64", 8),
    "double": ("f64", 8),
}
# Any other 64-bit field is an address or a handle.
_QUANTITY = re.compile(
    r"size|count|width|height|pitch$|offset|flags|align|value$|mask$|^num|bytes|^sharedMem|type$"
    r"|^dev(ice)?$",
    re.IGNORECASE,
)

Row = dict[str, str]


class TableError(Exception):
    pass


@dataclass
class Header:
    version: int
    apis: list[str]
    """In id order."""
    fields: dict[str, list[tuple[str, str, int]]]
    """For each API: name, type and size of every field after the record header."""


def render(sources: Path = SOURCES) -> str:
    """The text of `triage/archive/tables.json`, with one table or API on each line."""
    ids = _read(sources / "api-ids.tsv")
    sections = {
        "versions": {r["version"]: r["tables"].split() for r in _read(sources / "versions.tsv")},
        "id_tables": {name: _runs(ids, name) for name in ids[0] if name != "api"},
        "apis": _apis(ids, sources),
    }
    blocks = (
        f'"{title}": {{\n'
        + ",\n".join(
            f'"{key}":{json.dumps(value, separators=(",", ":"))}' for key, value in rows.items()
        )
        + "\n}"
        for title, rows in sections.items()
    )
    return "{\n" + ",\n".join(blocks) + "\n}\n"


def parse_header(text: str) -> Header:
    text = re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.DOTALL)
    version = re.search(r"#define\s+HRR_VERSION\s+\(*(?:uint16_t\))?\s*(\d+)", text)
    ids = {name: int(number) for name, number in re.findall(r"HRR_API_(\w+)\s*=\s*(\d+)", text)}
    count = ids.pop("COUNT", None)
    if version is None or count is None:
        raise TableError("This is not hrr_api_args.h: it lacks HRR_VERSION or HRR_API_COUNT.")
    structs = re.findall(r"typedef\s+struct\s*\{([^{}]*)\}\s*hrr_args_(\w+)\s*;", text)
    fields = {api: _parse_fields(api, body) for body, api in structs}
    by_constant = {api.lstrip("_").upper(): api for api in fields}
    if sorted(ids.values()) != list(range(count)) or not ids.keys() <= by_constant.keys():
        raise TableError("The header's ids are not 0 to HRR_API_COUNT - 1, each with a struct.")
    return Header(
        int(version[1]), [by_constant[c] for c in sorted(ids, key=ids.__getitem__)], fields
    )


def add_header(header: Header, sources: Path = SOURCES) -> str:
    """Record a header's ids and layouts, and return the name of its id table."""
    ids = _read(sources / "api-ids.tsv")
    versions = _read(sources / "versions.tsv")
    name = _table_for(header, ids, versions)
    if name not in ids[0]:
        known = {row["api"] for row in ids}
        ids += [dict.fromkeys(ids[0], "") | {"api": a} for a in header.apis if a not in known]
        for row in ids:
            row[name] = str(header.apis.index(row["api"])) if row["api"] in header.apis else ""
    row = next((row for row in versions if row["version"] == str(header.version)), None)
    if row is None:
        versions.append({"version": str(header.version), "tables": name})
    elif name not in row["tables"].split():
        row["tables"] += f" {name}"
    payloads = _read(sources / "payloads.tsv")
    _write(sources / "payloads.tsv", payloads + _new_layouts(header, payloads))
    _write(sources / "api-ids.tsv", ids)
    _write(sources / "versions.tsv", versions)
    return name


def _table_for(header: Header, ids: list[Row], versions: list[Row]) -> str:
    """An existing table that equals the header's, or else a new name."""
    tables = {
        name: {row["api"]: int(row[name]) for row in ids if row[name]}
        for name in ids[0]
        if name != "api"
    }
    wanted = {api: number for number, api in enumerate(header.apis)}
    own = [t for r in versions if r["version"] == str(header.version) for t in r["tables"].split()]
    for name in (*own, *tables):
        if tables[name] == wanted:
            return name
    name = f"v{header.version}_{len(wanted)}"
    for rival in (name, *own):
        if rival in tables and len(tables[rival]) == len(wanted):
            api = next(api for api in tables[rival] if tables[rival][api] != wanted.get(api))
            raise TableError(
                f"The header would move {api} from id {tables[rival][api]} to {wanted.get(api)} "
                f"within {rival}, and old archives would decode differently. Nothing was changed."
            )
    return name


def _new_layouts(header: Header, payloads: list[Row]) -> list[Row]:
    """Layouts of new sizes, for the APIs that are decoded already."""
    known = {(row["api"], row["record_size"]) for row in payloads}
    # A launch API whose fixed layout has ended is written in the launch format, not as its struct.
    decoded = {row["api"] for row in payloads if row["versions"].endswith("+")}
    rows = []
    for api in sorted(decoded & header.fields.keys()):
        size = str(HEADER_SIZE + sum(width for _, _, width in header.fields[api]))
        offset = HEADER_SIZE
        for field, kind, width in header.fields[api] if (api, size) not in known else ():
            cells = (api, f"{header.version}+", size, field, str(offset), kind, "")
            rows.append(dict(zip(payloads[0], cells, strict=True)))
            offset += width
    return rows


def _parse_fields(api: str, body: str) -> list[tuple[str, str, int]]:
    fields = []
    for c_type, name, length in re.findall(r"(\w+)\s+(\w+)\s*(?:\[(\w+)\])?\s*;", body):
        if c_type == "hrr_event_header":
            continue
        if c_type not in _C_TYPES or (length and not length.isdecimal()):
            raise TableError(f"Cannot size {api}.{name}. Teach its type to {Path(__file__).name}.")
        kind, width = _C_TYPES[c_type]
        if length:
            kind, width = f"bytes[{width * int(length)}]", width * int(length)
        fields.append((name, kind, width))
    return fields


def _runs(ids: list[Row], table: str) -> list[list[int]]:
    """The table as [first position in the API list, length] runs, in id order."""
    positions = {int(row[table]): position for position, row in enumerate(ids) if row[table]}
    if sorted(positions) != list(range(int(table.partition("_")[2]))):
        raise TableError(f"{table} must use each id below its count exactly once.")
    runs: list[list[int]] = []
    for _, position in sorted(positions.items()):
        if runs and sum(runs[-1]) == position:
            runs[-1][1] += 1
        else:
            runs.append([position, 1])
    return runs


def _apis(ids: list[Row], sources: Path) -> dict[str, list[object]]:
    """For each API its replay class, then `name:code` layouts; the code `@` is an address."""
    classes = {row["api"]: row["class"] for row in _read(sources / "replay-classes.tsv")}
    layouts: dict[str, dict[str, list[str]]] = {}
    for row in _read(sources / "payloads.tsv"):
        fields = layouts.setdefault(row["api"], {}).setdefault(row["record_size"], [])
        fields.append(f"{row['field']}:{_code(row)}")
    return {
        row["api"]: [
            classes.get(row["api"], "unknown"),
            *(" ".join(fields) for fields in layouts.get(row["api"], {}).values()),
        ]
        for row in ids
    }


def _code(row: Row) -> str:
    if row["type"].startswith("bytes"):
        return row["type"][6:-1] + "s"
    is_address = "address" in row["note"] or not _QUANTITY.search(row["field"])
    return "@" if row["type"] == "u64" and is_address else _STRUCT_CODES[row["type"]]


def _read(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE, restval=""))


def _write(path: Path, rows: list[Row]) -> None:
    lines = ["\t".join(rows[0]), *("\t".join(row[key] for key in rows[0]) for row in rows)]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        table = add_header(parse_header(Path(sys.argv[1]).read_text(errors="replace")))
    except (TableError, OSError) as error:
        sys.exit(str(error))
    print(f"The header's ids are table {table}. Now run `make generate`.")
