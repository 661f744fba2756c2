import json
import shutil

import pytest

from tests.support.builder import api_ids
from tools import api_tables
from triage.archive import tables

NEWEST = sorted(api_ids("v16_567"), key=api_ids("v16_567").get)


def header(version, apis, extra_malloc_field=""):
    def struct(api):
        own = f"uint64_t ptr; /* out */\n uint64_t size; {extra_malloc_field}" * (
            api == "hipMalloc"
        )
        return (
            f"typedef struct {{\n hrr_event_header hdr;\n int32_t ret;\n {own}\n}} "
            f"hrr_args_{api};\n"
        )

    ids = "".join(f" HRR_API_{api.lstrip('_').upper()} = {n},\n" for n, api in enumerate(apis))
    return api_tables.parse_header(
        f"#define HRR_VERSION ((uint16_t){version}u)\n{''.join(map(struct, apis))}"
        f"typedef enum hrr_api_id {{\n{ids} HRR_API_COUNT = {len(apis)}\n}} hrr_api_id_t;"
    )


@pytest.fixture
def sources(tmp_path):
    return shutil.copytree(api_tables.SOURCES, tmp_path / "tables")


def test_a_new_header_adds_a_version_and_keeps_the_others(sources):
    apis = [*NEWEST[:-9], "hipBrandNew", *NEWEST[-9:]]
    before = json.loads(api_tables.render(sources))

    name = api_tables.add_header(header(17, apis, "uint8_t tag[4];"), sources)

    after = json.loads(api_tables.render(sources))
    names = list(after["apis"])
    assert after["versions"]["17"] == [name] == ["v17_568"]
    assert [
        api for first, n in after["id_tables"][name] for api in names[first : first + n]
    ] == apis
    assert before["id_tables"].items() <= after["id_tables"].items()
    assert after["apis"]["hipMalloc"][1:] == ["ret:i ptr:@ size:Q", "ret:i ptr:@ size:Q tag:4s"]


def test_a_header_that_moves_an_id_is_refused_and_changes_nothing(sources):
    swapped = [NEWEST[1], NEWEST[0], *NEWEST[2:]]

    with pytest.raises(api_tables.TableError, match="would move"):
        api_tables.add_header(header(16, swapped), sources)

    assert api_tables.render(sources) == api_tables.render()


def test_another_file_is_refused():
    with pytest.raises(api_tables.TableError, match="not hrr_api_args"):
        api_tables.parse_header("int main() {}")


def test_packed_layouts_have_the_sizes_that_their_source_states():
    rows = [
        line.split("\t") for line in (api_tables.SOURCES / "payloads.tsv").read_text().splitlines()
    ]
    stated = {(row[0], int(row[2])) for row in rows[1:]}

    packed = {(api, x.record_size) for api in tables.known_apis() for x in tables.layouts(api)}

    assert packed == stated
